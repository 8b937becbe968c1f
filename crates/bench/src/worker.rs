//! The processes that are timed. Each side has its own, which waits while the others run.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{fmt, fs, thread};

use crate::Fallible;
use crate::case::{Case, Form, Peer};
use crate::install::PEERS;

pub struct Worker {
    name: &'static str,
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    /// A build of this program, with the machine's best kernels or else the portable ones.
    pub fn stochgrad(
        program: &Path,
        form: Form,
        threads: usize,
        portable: bool,
        mnist: Option<&Path>,
    ) -> Fallible<Self> {
        let mut command = Command::new(program);
        command.args(["--serve", "--form", form.name(), "--threads", &threads.to_string()]);
        if let Some(folder) = mnist {
            command.arg("--mnist").arg(folder);
        }
        command.envs(portable.then_some(("STOCHGRAD_ISA", "portable")));
        Self::start("stochgrad", &mut command)
    }

    pub fn peer(peer: Peer, threads: usize, python: &Path, mnist: Option<&Path>) -> Fallible<Self> {
        let script = match peer {
            Peer::Torch => "with_torch.py",
            Peer::Jax => "with_jax.py",
        };
        let mut command = Command::new(python);
        command.arg(Path::new(PEERS).join(script)).arg(threads.to_string()).args(mnist);
        // Otherwise glibc returns large buffers to the system, and page faults slow the peers.
        command.envs([("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", "4294967296")]);
        Self::start(peer.name(), command.env("JAX_PLATFORMS", "cpu"))
    }

    /// Returns once the process has said that it is ready.
    fn start(name: &'static str, command: &mut Command) -> Fallible<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| format!("{:?}: {error}", command.get_program()))?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        let mut worker = Self { name, child, requests, answers: BufReader::new(answers) };
        match worker.answers.read_line(&mut String::new())? {
            0 => Err(format!("{name} ended as it started").into()),
            _ => Ok(worker),
        }
    }

    pub fn ask(&mut self, request: fmt::Arguments<'_>) -> Fallible<f64> {
        let mut answer = String::new();
        writeln!(self.requests, "{request}")?;
        self.answers.read_line(&mut answer)?;
        let silent =
            |_| format!("{} answered `{request}` with {answer:?}; expected a number", self.name);
        Ok(answer.trim().parse().map_err(silent)?)
    }

    /// The median microseconds of a unit of work.
    pub fn time(&mut self, case: Case, seconds: f64) -> Fallible<f64> {
        // The threads of the side that ran last may still be spinning.
        thread::sleep(Duration::from_millis(10));
        self.ask(format_args!("time {case} {seconds}"))
    }

    /// The most memory that it has held, in MiB.
    pub fn peak_memory(&self) -> Fallible<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.ok_or("no VmHWM in a process's status")?.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
