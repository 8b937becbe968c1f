//! Saving a run, and taking it up again.

use stochgrad::{Float, Result, Tape};
use stochgrad_lab::Snapshot;

use crate::object::{Request, Serve};
use crate::reply::Reply;
use crate::tape;
use crate::training::Stepper;
use crate::value::Value;

pub fn open<T: Float>(path: &Value) -> Result<Reply> {
    Snapshot::<T>::open(path.text()?).map(Reply::object)
}

pub fn with_optimizers<T: Float>(mut snapshot: Snapshot<T>, optimizers: &Value) -> Result<Reply> {
    for (name, optimizer) in optimizers.entries()? {
        snapshot = snapshot.with_optimizer(name, &*Stepper::of(optimizer)?.optimizer.take()?);
    }
    Ok(Reply::object(snapshot))
}

pub fn restore<T: Float>(tape: &mut Tape<T>, request: &Request<'_>) -> Result<Reply> {
    let snapshot: &Snapshot<T> = request.arg(0).object("a snapshot of the tape's dtype")?;
    match request.arg(1).given().map(Value::function).transpose()? {
        Some(model) => snapshot.restore(tape, |t| tape::run(model, t))?,
        None => snapshot.restore_unchecked(tape),
    }
    for (name, optimizer) in request.arg(2).entries()? {
        snapshot.restore_optimizer(name, &mut *Stepper::of(optimizer)?.optimizer.take()?)?;
    }
    Ok(Reply::None)
}

impl<T: Float> Serve for Snapshot<T> {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        match request.name {
            "params" => Ok(self.params().into()),
            "save" => self.save(request.arg(0).text()?).map(Into::into),
            _ => Err(request.unknown()),
        }
    }
}
