//! The `vae` command: a thin layer over the library.

mod apply;
mod architecture;
mod compare;
mod defaults;
mod dialect;
mod flags;
mod folder;
mod output;
mod pictures;
mod report;
mod source;
mod tables;
mod terminal;
mod train;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Model = vae::Model<architecture::Architecture>;
type Trainer = vae::Trainer<architecture::Architecture>;

/// Variational autoencoders for images and tables. Start with `vae train`.
#[derive(Parser)]
#[command(name = "vae", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads to use; no result depends on it [default: all]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model, and write its weights, metrics and report
    #[command(allow_negative_numbers = true)]
    Train(train::Train),
    /// Measure the ELBO, log-likelihood and active units, and score each row
    #[command(allow_negative_numbers = true)]
    Eval(apply::Eval),
    /// Draw new rows or images
    #[command(allow_negative_numbers = true)]
    Sample(apply::Sample),
    /// Write each row's latent code
    #[command(allow_negative_numbers = true)]
    Encode(apply::Encode),
    /// Put each row through the encoder and the decoder, or fill in its missing cells
    #[command(allow_negative_numbers = true)]
    Reconstruct(apply::Reconstruct),
    /// Measure each estimator's gradient variance, and race their learning curves
    #[command(allow_negative_numbers = true)]
    Compare(compare::Compare),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.exit()
        }
        Err(error) => {
            terminal::complain(&one_line(&error));
            return ExitCode::from(2);
        }
    };
    if let Some(threads) = cli.threads {
        stochgrad::set_threads(threads.into());
    }
    let outcome = match cli.command {
        Command::Train(train) => train.run(),
        Command::Eval(eval) => eval.run(),
        Command::Sample(sample) => sample.run(),
        Command::Encode(encode) => encode.run(),
        Command::Reconstruct(reconstruct) => reconstruct.run(),
        Command::Compare(compare) => compare.run(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    terminal::complain(&format!("error: {error}"));
    ExitCode::from(if error.is::<train::Interrupted>() { 130 } else { 1 })
}

/// The parser's complaint and its tips, without the usage.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let is_complaint = |part: &&str| !part.starts_with("Usage") && !part.starts_with("For more");
    let squeeze = |part: &str| part.split_whitespace().collect::<Vec<_>>().join(" ");
    text.split("\n\n").take_while(is_complaint).map(squeeze).collect::<Vec<_>>().join("; ")
}
