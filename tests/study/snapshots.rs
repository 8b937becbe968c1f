//! Saved parameters.

use stochgrad::prelude::*;
use stochgrad_lab::Snapshot;

const VERSION_1: &[u8] = include_bytes!("parameters_version_1.safetensors");

fn model<T: Float>(t: &Tape<T>) -> Result<()> {
    let logits = Linear::new("net", 2, 3).forward(t.constant([0.5, -1.0]));
    let coins = t.sample_with("coins", Bernoulli::logits(logits), Score.moving_average(0.9));
    t.cost(coins * t.param_in("scale", 2.0, Constraint::positive()));
    Ok(())
}

fn trained<T: Float>(steps: usize) -> Result<(Tape<T>, Optimizer<T>)> {
    let (mut t, mut adam) = (Tape::seeded(3), Optimizer::adam(0.1));
    (0..steps).try_for_each(|_| adam.step(&mut t, model).map(drop))?;
    Ok((t, adam))
}

fn opened<T: Float>(bytes: &[u8]) -> Result<Snapshot<T>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Snapshot::open(&file)
}

fn resumed<T: Float>(snapshot: &Snapshot<T>, steps: usize) -> Result<Params<T>> {
    let (mut t, mut adam) = trained(0)?;
    snapshot.restore(&mut t, model)?;
    snapshot.restore_optimizer("adam", &mut adam)?;
    (0..steps).try_for_each(|_| adam.step(&mut t, model).map(drop))?;
    Ok(t.params().clone())
}

#[test]
fn a_resumed_run_equals_one_that_never_stopped() -> Result<()> {
    fn in_width<T: Float>() -> Result<()> {
        let (folder, (t, adam)) = (tempfile::tempdir().unwrap(), trained::<T>(5)?);
        let path = folder.path().join("new/run.safetensors");
        Snapshot::of(&t).with_optimizer("adam", &adam).save(&path)?;
        assert_eq!(resumed(&Snapshot::open(&path)?, 7)?, *trained::<T>(12)?.0.params());
        Ok(())
    }
    in_width::<f32>().and(in_width::<f64>())
}

#[test]
fn a_file_of_version_1_opens_and_resumes() -> Result<()> {
    let (found, (unbroken, _)) = (resumed(&opened::<f64>(VERSION_1)?, 7)?, trained::<f64>(12)?);
    assert_eq!(found.len(), 3);
    for ((name, x), (_, y)) in found.iter().zip(unbroken.params().iter()) {
        assert!(x.as_slice().iter().zip(y.as_slice()).all(|(x, y)| (x - y).abs() < 1e-9), "{name}");
    }
    Ok(())
}

#[test]
fn names_that_only_one_side_has_are_reported_and_nothing_changes() -> Result<()> {
    let mut t = Tape::new(0);
    let renamed = |t: &Tape| {
        t.cost(Linear::new("net", 2, 3).forward(t.constant([0.5, -1.0])) * t.param("gain", 1.0));
        Ok(())
    };
    let error = opened(VERSION_1)?.restore(&mut t, renamed).unwrap_err();
    let expected = "the model lacks `scale.free`, and the snapshot lacks `gain`";
    assert!(error.message().starts_with(expected), "{error}");
    assert!(t.params().is_empty() && t.replicate() == 0);
    Ok(())
}

#[test]
fn a_damaged_or_foreign_file_is_refused() -> Result<()> {
    let whole = opened::<f64>(VERSION_1)?;
    for place in (0..VERSION_1.len()).step_by(3) {
        let mut bytes = VERSION_1.to_vec();
        bytes[place] ^= 4;
        assert!(opened::<f64>(&bytes).ok().is_none_or(|found| found == whole), "byte {place}");
        assert!(opened::<f64>(&VERSION_1[..place]).is_err());
    }
    let header = br#"{"w":{"dtype":"F64","shape":[1],"data_offsets":[0,8]}}"#;
    let foreign = [&(header.len() as u64).to_le_bytes()[..], header, &[0; 8]].concat();
    assert!(opened::<f64>(&foreign).unwrap_err().message().contains("`Snapshot::save` writes"));
    assert!(opened::<f32>(VERSION_1).unwrap_err().message().contains("is F64; expected F32"));
    let mut newer = VERSION_1.to_vec();
    let place = newer.windows(11).position(|text| text == br#""version":""#).unwrap();
    newer[place + 11] = b'2';
    assert!(opened::<f64>(&newer).unwrap_err().message().contains("a newer stochgrad"));
    Ok(())
}
