//! Checks, studies and advice.

use stochgrad::{Float, Params, Result, Tape};
use stochgrad_lab::{
    Advisor, Cell, Check, Comparison, Findings, Measurement, Progress, Report, Study, Summary,
    Table,
};

use crate::object::{Request, Serve, token};
use crate::python::watched;
use crate::reply::{Reply, record, replies};
use crate::tape;
use crate::value::Value;

/// Calls each named method of a builder whose keyword was given, with what the method of `Value` takes.
macro_rules! build {
    ($builder:expr, $options:expr; $($name:ident: $take:ident),* $(,)?) => {{
        let mut builder = $builder;
        $(if let Some(x) = $options.option(stringify!($name), Value::$take)? {
            builder = builder.$name(x);
        })*
        builder
    }};
}
pub(crate) use build;

/// Each request has its subject, its keywords, and a function that follows the work.
pub fn serve(request: &Request<'_>) -> Result<Reply> {
    let (subject, options) = (request.arg(0), request.arg(1));
    if request.name == "comparison" {
        return Comparison::from_json(subject.text()?).map(Reply::object);
    }
    watched(request.arg(2).function()?, |progress| match request.name {
        "check" => check::<f64>(subject, options, progress),
        "check_single" => check::<f32>(subject, options, progress),
        "check_gradient" => check_gradient::<f64>(subject, options, progress),
        "check_gradient_single" => check_gradient::<f32>(subject, options, progress),
        "study" => study(subject, options, progress)?.run().map(Reply::object),
        "sweep" => {
            let [name, values, studies] = subject.items()?;
            let mut studies = studies.each(|each| study(each, options, progress))?.into_iter();
            let values = values.each(Value::number)?.into_iter().take(studies.len());
            let next = |_| studies.next().expect("there are no more values than studies");
            Study::sweep(name.text()?, values, next).map(Reply::object)
        }
        "advise" => {
            let model = subject.function()?;
            let advisor = Advisor::new(|t| tape::run(model, t)).progress(progress);
            let advice =
                build!(advisor, options; seconds: number, seed: count, params: params).run()?;
            Ok(record!(advice;
                choices: Reply::map(advice.choices()), gain, is_within_noise, table, text: advice.to_string(),
            ))
        }
        _ => Err(request.unknown()),
    })
}

fn settled<M, T: Float>(check: Check<M, T>, options: &Value) -> Result<Check<M, T>> {
    Ok(build!(check, options;
        seed: count, params: params, max_draws: count, spot_check: size,
        tolerance: number, floor: number, false_alarms: number,
    ))
}

fn check<T: Float>(model: &Value, options: &Value, progress: &Progress) -> Result<Reply> {
    let model = model.function()?;
    let check = settled(Check::of(|t: &Tape<T>| tape::run(model, t)), options)?.progress(progress);
    let check =
        build!(check, options; order: size, controls: controls, max_runs: count, node_limit: size);
    Ok(findings(&check.run()?))
}

fn check_gradient<T: Float>(
    functions: &Value,
    options: &Value,
    progress: &Progress,
) -> Result<Reply> {
    let [cost, gradient] = functions.items()?;
    let call = |function: &Value, params: &Params<T>, seed: u64| {
        function.function()?.call(&token(), vec![params.into(), seed.into()])
    };
    let cost = |params: &Params<T>, seed| {
        call(cost, params, seed)?.number().map_err(|error| error.context("`cost` returned"))
    };
    let gradient = |params: &Params<T>, seed| {
        call(gradient, params, seed)?.params().map_err(|error| error.context("`gradient` returned"))
    };
    let check = settled(Check::external(cost, gradient, Params::new()), options)?;
    Ok(findings(&check.progress(progress).run()?))
}

fn findings(found: &Findings) -> Reply {
    let entries = found.entries().iter().map(|entry| record!(entry; name, estimate, truth, margin));
    record!(found;
        verdict: Reply::word(found.verdict()),
        method: Reply::word(found.method()),
        resolution, draws, draws_needed,
        entries: Reply::list(entries),
        suspects: Reply::list(found.suspects()),
        text: found.to_string(),
    )
}

fn study<'a>(subject: &'a Value, options: &Value, progress: &Progress) -> Result<Study<'a>> {
    let [model, variants, params, reference] = subject.items()?;
    let model = model.function()?;
    let mut study = Study::new(|t| tape::run(model, t)).progress(progress);
    for (label, controls) in variants.entries()? {
        study = study.variant(label, controls.controls()?);
    }
    for (name, value) in params.params::<f64>()?.iter() {
        study = study.param(name, value);
    }
    for (name, gradient) in reference.params::<f64>()?.iter() {
        study = study.reference(name, gradient);
    }
    if options.option("sampled", Value::flag)? == Some(true) {
        study = study.sampled();
    }
    if options.option("part", Value::range)?.is_some() {
        // The executor decides how many tasks share a machine.
        progress.confine();
    }
    Ok(build!(study, options; range: range, part: range, seed: count, node_limit: size))
}

impl Serve for Comparison {
    fn serve(&self, request: &Request<'_>) -> Result<Reply> {
        let first = request.arg(0);
        Ok(match request.name {
            "get" => self.get(first.text()?, request.arg(1).text()?)?.into(),
            "totals" => Reply::list(self.totals()),
            "at" => Reply::object(self.at(first.number()?)?),
            "merge" => Reply::object(self.merge(first.object("a `Comparison`")?)?),
            "replicates" => self.replicates().into(),
            "refusals" => Reply::map(self.refusals()),
            "table" => (&self.table()).into(),
            "sources" => (&self.sources()).into(),
            "full_table" => (&self.full_table()).into(),
            "json" => self.to_json().into(),
            "save_json" => self.save_json(first.text()?)?.into(),
            "text" => self.to_string().into(),
            "report" => self.report(first.text()?).into(),
            "variance_plot" => self.variance_plot().to_svg().into(),
            _ => return Err(request.unknown()),
        })
    }
}

replies! {
    Measurement => |x| Self::list([x.value(), x.error()]);
    Report => |report| report.to_html().into();
    &Cell => |cell| match cell.measurement() {
        Some(measurement) => measurement.into(),
        None => cell.number().map_or_else(|| cell.text().into(), Self::Number),
    };
    &Table => |table| record!(table;
        columns: Self::list(table.columns()),
        rows: Self::list(table.rows().map(Self::list)),
        text: table.to_string(), html: table.to_html(), csv: table.to_csv(),
    );
    Summary<'_> => |summary| record!(summary;
        label, swept, mean, bias, variance, signal_to_noise, seconds, variance_times_seconds,
        is_biased, is_exact, is_settled,
    );
}
