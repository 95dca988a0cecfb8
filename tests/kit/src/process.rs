//! A child process that is killed with its test.

use std::{
    fs,
    process::{Child, Command, Stdio},
};

use tempfile::NamedTempFile;

use crate::wait_until;

pub struct Process {
    command: Command,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a scratch file"));
        let open = |file: &NamedTempFile| file.reopen().expect("a scratch file");
        command.stdin(Stdio::null()).stdout(open(&stdout)).stderr(open(&stderr));
        Self { child: command.spawn().expect("the program to start"), command, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.stdout.path()).expect("its output")
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stderr.path()).expect("its messages")).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("its status").is_some()
    }

    /// Waits for it to end, and requires this exit status.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        wait_until("the program to end", || self.has_ended());
        let status = self.child.wait().expect("its status");
        assert_eq!(status.code(), Some(code), "{:?}\n{}", self.command.get_args(), self.stderr());
        self
    }

    /// Waits for this text among its messages.
    #[track_caller]
    pub fn says(&mut self, text: &str) -> &mut Self {
        wait_until(text, || self.has_ended() || self.stderr().contains(text));
        assert!(self.stderr().contains(text), "no `{text}` in:\n{}", self.stderr());
        self
    }

    /// `TERM`, `INT`, `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) -> &mut Self {
        let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status();
        assert!(kill.is_ok_and(|status| status.success()), "it had ended:\n{}", self.stderr());
        self
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("it to die");
    }

    /// Kills it if it is running, and starts the same command again.
    pub fn restart(&mut self) -> &mut Self {
        self.kill();
        self.child = self.command.spawn().expect("the program to start");
        self
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
