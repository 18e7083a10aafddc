//! The commands as a person meets them: on a pseudo-terminal, read through a terminal emulator.

mod chat;
mod init;
mod lists;

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::support::*;

const ROWS: u16 = 50;
const COLUMNS: u16 = 120;
/// Written to the terminal after the process has gone, so that all before it has been read.
const END: &str = "\x1b[0;0m";

struct Terminal {
    process: Process,
    keys: File,
    device: File,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn open(home: &Home, arguments: &[&str]) -> Self {
        let keys =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&keys).and_then(|()| pty::unlockpt(&keys)).unwrap();
        let (name, flags) =
            (pty::ptsname(&keys, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let device = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&device, size).unwrap();
        let end = || device.try_clone().unwrap();
        let mut command = home.command(arguments);
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        let (keys, bytes) = (File::from(keys), Arc::<Mutex<Vec<u8>>>::default());
        let (mut source, sink) = (keys.try_clone().unwrap(), bytes.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(read @ 1..) = source.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..read]);
            }
        });
        Self { process: Process(command.spawn().unwrap()), keys, device, bytes }
    }

    /// Of a command that succeeds by itself.
    #[track_caller]
    fn finished(home: &Home, arguments: &[&str]) -> Self {
        let mut terminal = Self::open(home, arguments);
        assert_eq!(terminal.exit(), 0, "{}", terminal.screen());
        terminal
    }

    fn press(&self, keys: &str) {
        (&self.keys).write_all(keys.as_bytes()).unwrap();
    }

    /// All that was written, with its control codes.
    fn raw(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn screen(&self) -> String {
        let [rows, columns] = [ROWS, COLUMNS].map(|it| it.try_into().unwrap());
        let mut emulator = vt100::Parser::new(rows, columns, 0);
        emulator.process(&self.bytes.lock().unwrap());
        emulator.screen().contents()
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        until_within(PATIENCE * 2, what, || {
            let screen = self.screen();
            assert!(began.elapsed() < PATIENCE, "no {what:?} on the screen:\n{screen}");
            holds(&screen).then_some(screen)
        })
    }

    #[track_caller]
    fn shows(&self, words: &str) -> String {
        self.until(words, |screen| screen.contains(words))
    }

    #[track_caller]
    fn ends_with(&self, words: &str) -> String {
        self.until(words, |screen| screen.trim_end().ends_with(words))
    }

    /// It must leave the terminal as it found it.
    #[track_caller]
    fn exit(&mut self) -> i32 {
        let code = self.process.exit().code().unwrap();
        self.device.write_all(END.as_bytes()).unwrap();
        until_true("the last output", || self.raw().ends_with(END));
        let modes = termios::tcgetattr(&self.device).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        code
    }
}
