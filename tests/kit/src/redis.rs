//! A real Redis on a free loopback port, for the length of one test.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpStream},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::{free_address, wait_until};

pub struct RedisServer {
    address: SocketAddr,
    flags: Vec<String>,
    dir: TempDir,
    child: Option<Child>,
}

impl RedisServer {
    /// Has an append-only file unless `flags` say otherwise.
    pub fn start(flags: &[&str]) -> Self {
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let dir = tempfile::tempdir().expect("a scratch folder");
        let mut server = Self { address: free_address(), flags, dir, child: None };
        server.restart();
        server
    }

    /// A Sentinel that watches `primary` as `main`, and by itself decides that it is down.
    pub fn sentinel_of(primary: &Self) -> Self {
        let (dir, port) = (tempfile::tempdir().expect("a scratch folder"), primary.address.port());
        let settings = format!(
            "sentinel monitor main 127.0.0.1 {port} 1\nsentinel down-after-milliseconds main 1500\n"
        );
        std::fs::write(dir.path().join("sentinel.conf"), settings).expect("its settings");
        let mut server =
            Self { address: free_address(), flags: vec!["--sentinel".into()], dir, child: None };
        server.restart();
        server
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// As in a crash: nothing is saved first.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).expect("Redis to die");
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        let child = Command::new("redis-server")
            .args(Some("sentinel.conf").filter(|file| self.dir.path().join(file).exists()))
            .args(["--bind", "127.0.0.1", "--port", &self.address.port().to_string()])
            .args(["--save", "", "--appendonly", "yes"])
            .args(&self.flags)
            .current_dir(self.dir.path())
            .stdout(Stdio::null())
            .spawn();
        self.child = Some(child.expect("redis-server on PATH; scripts/test.sh installs it"));
        wait_until("Redis", || {
            self.send(&["PING"]).is_ok_and(|reply| !reply.starts_with("-LOADING"))
        });
    }

    /// Returns the reply if it is one line or one text.
    pub fn command(&self, words: &[&str]) -> String {
        let reply = self.send(words).expect("Redis to answer");
        assert!(!reply.starts_with('-'), "{words:?}: {reply}");
        reply
    }

    fn send(&self, words: &[&str]) -> std::io::Result<String> {
        let mut stream = BufReader::new(TcpStream::connect(self.address)?);
        stream.get_mut().write_all(format!("{}\r\n", words.join(" ")).as_bytes())?;
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let Some(Ok(length)) = line.strip_prefix('$').map(|n| n.trim().parse()) else {
            return Ok(line);
        };
        let mut text = vec![0; length];
        std::io::Read::read_exact(&mut stream, &mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
