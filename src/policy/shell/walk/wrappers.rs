//! Programs and builtins that run another command.

use super::Walk;
use super::builtins::HARMLESS_SETTINGS;
use super::variables::Value;
use crate::policy::shell::argument::{Argument, HOLE, Spread};
use crate::policy::shell::options::{Options, listed};
use crate::policy::shell::paths::without_folder;
use crate::policy::shell::syntax::{is_name, is_number};

const XARGS: &str = "-0rtx -a< -d= -E= -I= -L= -n= -P= -s= --null --no-run-if-empty --verbose \
    --exit --arg-file< --delimiter= --max-args= --max-procs= --max-chars=";

pub fn is_shell(name: &str) -> bool {
    matches!(
        name,
        "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "mksh" | "fish" | "csh" | "tcsh"
    )
}

/// For a wrapper with nothing special about it: its options, and the number of operands before
/// the command. A path among the options is written to.
fn plain_wrapper(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "timeout" => {
            ("-v -k= -s= --foreground --preserve-status --verbose --kill-after= --signal=", 1)
        }
        "nice" => ("-# -n= --adjustment=", 0),
        "nohup" | "busybox" | "toybox" | "chronic" | "unbuffer" | "exec" => ("", 0),
        "time" => ("-apqv -f= -o< --append --portability --quiet --verbose --format= --output<", 0),
        "stdbuf" => ("-i= -o= -e= --input= --output= --error=", 0),
        "setsid" => ("-cfw --ctty --fork --wait", 0),
        "ionice" => ("-t -c= -n= --ignore --class= --classdata=", 0),
        "taskset" => ("-c --cpu-list", 1),
        "chrt" => ("-bfiorR --batch --fifo --idle --other --rr --reset-on-fork", 1),
        "strace" => ("-cCfiqrtTvxy -s= -o<", 0),
        _ => return None,
    })
}

/// These run a command in ways that the analysis does not follow.
const OPAQUE: &str = "parallel sudo doas pkexec runuser chroot nsenter unshare setpriv prlimit \
    setarch linux32 linux64 numactl script sg fakeroot firejail bwrap systemd-run valgrind ltrace \
    run-parts start-stop-daemon noglob nocorrect";

impl Walk {
    /// Walks what the program passes on to, and says whether that is all it does.
    /// Nothing if it runs no command.
    pub(super) fn pass_on(&mut self, written: &str, arguments: &[Argument]) -> Option<bool> {
        let name = without_folder(written);
        let external: fn(&mut Self, &str, &[Argument]) -> Option<bool> = match name {
            "command" | "builtin" | "eval" | "trap" if name == written => {
                return self.in_this_shell(name, arguments);
            }
            "exec" if arguments.is_empty() => {
                self.scope.diverted |= self.scope.redirected;
                return Some(true);
            }
            "env" => Self::environment,
            "xargs" => Self::xargs,
            "flock" => Self::flock,
            "watch" => Self::watch,
            "command" => Self::in_this_shell,
            _ if is_shell(name) => Self::shell,
            _ if plain_wrapper(name).is_some() => Self::plain,
            _ if listed(OPAQUE, name) => Self::opaque,
            _ => return None,
        };
        let mut passed_on = None;
        self.subshell(|walk| passed_on = walk.nested(|walk| external(walk, name, arguments)));
        passed_on
    }

    fn wrapper_options<'a>(
        &mut self,
        name: &str,
        table: &str,
        arguments: &'a [Argument],
    ) -> (Options<'a>, &'a [Argument]) {
        let (options, rest) = Options::leading(table, arguments);
        if let Some(stranger) = options.stranger {
            self.doubt_about(&format!("{{}} may change what `{name}` runs"), stranger.text());
        }
        (options, rest)
    }

    /// Nothing if there is no command.
    fn wrapped(&mut self, command: &[Argument]) -> Option<bool> {
        command.first()?;
        let failure = self.run(command);
        self.either_way(failure);
        Some(true)
    }

    fn in_this_shell(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        let table = match name {
            "command" => "-pvV",
            "trap" => "-lp",
            _ => "",
        };
        let (options, rest) = match name {
            "eval" if !arguments.first().is_some_and(|it| it.text().starts_with('-')) => {
                (Options::default(), arguments)
            }
            _ => self.wrapper_options(name, table, arguments),
        };
        // Dash runs the `--` that bash skips.
        self.check_dialect(name == "eval" && rest.len() < arguments.len());
        self.nested(|walk| match (name, rest) {
            ("command", _) if options.has(&["v", "V"]) => None,
            ("eval", _) => Some(walk.joined_script(rest)),
            ("trap", [action, _, ..]) if !action.is("-") => {
                let mut known = true;
                walk.deferred(|walk| known = walk.joined_script(std::slice::from_ref(action)));
                Some(known)
            }
            ("trap", [action]) if action.spread != Spread::One => Some(walk.joined_script(rest)),
            ("trap", _) => Some(true),
            _ => walk.wrapped(rest),
        })
    }

    /// Walks words that are joined and parsed again. Returns whether they were known.
    fn joined_script(&mut self, words: &[Argument]) -> bool {
        let unknown = words.iter().find(|word| word.known().is_none());
        if let Some(word) = unknown {
            self.doubt_about("it runs {} as a script", word.text());
        }
        // What is known of the text may still hold something to deny.
        let shapes: Vec<&str> = words.iter().map(Argument::shape).collect();
        self.script(&shapes.join(" ").replace(HOLE, "${_}"));
        unknown.is_none()
    }

    fn plain(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        let (table, operands) = plain_wrapper(name)?;
        let (options, rest) = self.wrapper_options(name, table, arguments);
        let (operands, command) = rest.split_at_checked(operands)?;
        // Newer versions of `chrt` let the priority be left out.
        let numeric = |it: &Argument| {
            it.spread == Spread::One && it.shape().starts_with(|first: char| first.is_ascii_digit())
        };
        if let Some(operand) =
            operands.iter().find(|it| !(numeric(it) || name == "taskset" && it.known().is_some()))
        {
            self.doubt_about(&format!("{{}} may change what `{name}` runs"), operand.text());
        }
        for file in options.paths() {
            if file.text().starts_with(['|', '!']) {
                self.doubt_about("output goes to {}", file.text());
            }
            self.write_to(file);
        }
        self.wrapped(command)
    }

    fn opaque(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        self.doubt_about("{} runs commands that cannot be listed", name);
        arguments.iter().for_each(|argument| drop(self.locate(argument)));
        self.scope.prefixed = true;
        let (_, rest) = Options::leading("-j= -u= -g=", arguments);
        let command = rest.split(|it| it.is(":::") || it.is("::::")).next().unwrap_or_default();
        if name == "parallel" {
            self.joined_script(command);
        } else {
            self.run(command);
        }
        Some(false)
    }

    fn environment(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        // The words of `-S` take its place, so they may be options too.
        let split = match arguments {
            [option, text, rest @ ..] if option.is("-S") || option.is("--split-string") => {
                text.known().map(|text| (text, rest))
            }
            [option, rest @ ..] => (option.known())
                .and_then(|it| it.strip_prefix("-S").or(it.strip_prefix("--split-string=")))
                .map(|text| (text, rest)),
            [] => None,
        };
        if let Some((text, rest)) = split {
            if text.contains(['\\', '\'', '"', '$', '#', '\x0b']) {
                self.doubt_about("`env` splits {} by rules of its own", text);
            }
            let words = text.split_ascii_whitespace().map(Argument::literal);
            let arguments: Vec<Argument> = words.chain(rest.iter().cloned()).collect();
            return self.nested(|walk| walk.environment(name, &arguments));
        }
        let table = "-i0v -u= -C= --ignore-environment --null --unset= --chdir=";
        let (options, mut rest) = self.wrapper_options(name, table, arguments);
        let clears = rest.first().is_some_and(|first| first.is("-"));
        rest = rest.get(usize::from(clears)..)?;
        if clears || options.has(&["i", "u", "ignore-environment", "unset"]) {
            self.scope.prefixed = true;
            self.remember("HOME", Value::Anything);
        }
        while let Some((first, more)) = rest.split_first()
            && let Some((variable, _)) = first.shape().split_once('=')
        {
            if first.known().is_none() && !is_name(variable) || first.spread != Spread::One {
                self.doubt_about("{} may change what `env` runs", first.text());
            }
            self.remember(variable, Value::Anything);
            self.scope.prefixed = true;
            rest = more;
        }
        if let Some(directory) = options.value(&["C", "chdir"]) {
            self.locate(directory);
            self.scope.place = self.place_of(directory);
        }
        self.wrapped(rest)
    }

    fn xargs(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        let (options, command) = self.wrapper_options(name, XARGS, arguments);
        options.paths().for_each(|file| self.read_from(file));
        let mut command = command.to_vec();
        if command.is_empty() {
            command.push(Argument::literal("echo"));
        }
        let marker = options.value(&["I"]);
        if let Some(marker) = marker {
            match marker.known().filter(|marker| !marker.is_empty()) {
                Some(marker) => command.iter_mut().for_each(|word| word.fill_in(marker)),
                None => self.doubt_about("{} may change what `xargs` runs", marker.text()),
            }
        }
        // A later `-L` or `-n` turns `-I` off again.
        if marker.is_none() || options.has(&["L", "n", "max-args"]) {
            command.push(Argument::opaque("…", Spread::Anything));
        }
        self.wrapped(&command)
    }

    fn flock(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        let table = "-sxeunoF -w= -E= --shared --exclusive --unlock --nonblock --close --no-fork \
            --verbose --timeout= --wait= --conflict-exit-code=";
        let (_, rest) = self.wrapper_options(name, table, arguments);
        let (lock, command) = rest.split_first()?;
        if !(command.is_empty() && is_number(lock.text())) {
            self.write_to(lock);
        }
        match command {
            [option, script @ ..] if option.is("-c") || option.is("--command") => {
                self.scope.plain_sh = true;
                Some(self.joined_script(script))
            }
            _ => self.wrapped(command),
        }
    }

    fn watch(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        let table = "-bcdegptwx -n= --beep --color --differences --errexit --chgexit --precise \
            --no-title --no-wrap --exec --interval=";
        let (options, command) = self.wrapper_options(name, table, arguments);
        // `-d` takes the rest of its word for a value, so the `x` of `-dx` is no option.
        if options.has(&["x"]) && options.has(&["d"]) {
            self.doubt_about("{} may change what `watch` runs", "-d");
        }
        if options.has(&["x", "exec"]) {
            return self.wrapped(command);
        }
        self.scope.plain_sh = true;
        Some(self.joined_script(command))
    }

    fn shell(&mut self, name: &str, arguments: &[Argument]) -> Option<bool> {
        if matches!(arguments, [only] if only.is("--version")) {
            return None;
        }
        let table = "-celuvx -o= --login --norc --noprofile";
        let (options, rest) = self.wrapper_options(name, table, arguments);
        let mut settings = options.given.iter().filter_map(|given| given.value.as_ref());
        if let Some(setting) = settings.find(|it| !listed(HARMLESS_SETTINGS, it.text())) {
            self.doubt_about("{} can change how the shell runs commands", setting.text());
        }
        // Options go on after `+x` or `-`, and `-o` never takes a value from its own word.
        let mut read = arguments.iter().take(arguments.len() - rest.len()).map(Argument::text);
        let attached = |it: &str| {
            !it.starts_with("--") && it.starts_with('-') && it.contains('o') && !it.ends_with('o')
        };
        if read.any(attached) || rest.first().is_some_and(|it| it.text().starts_with(['+', '-'])) {
            self.doubt_about("{} has options that are not known", name);
        }
        let (Some((script, parameters)), true) = (rest.split_first(), options.has(&["c"])) else {
            match rest.first() {
                Some(script) => self.doubt_about("it runs the script {}", script.text()),
                None => self.doubt_about("{} runs whatever its input holds", name),
            }
            return None;
        };
        parameters.iter().for_each(|parameter| drop(self.locate(parameter)));
        // The other shells agree with `sh` on plain words, lists and pipes, and on little else.
        let posix = matches!(name, "bash" | "sh" | "dash" | "ash");
        let simple = !script.text().contains(['$', '=', '(', '{', '<', '`', '\\', '!', '^'])
            && !script.text().contains("cd");
        if !(posix || simple && matches!(name, "zsh" | "ksh" | "mksh")) {
            self.doubt_about("{} reads the script by rules of its own", name);
        }
        self.scope.plain_sh = name != "bash";
        self.scope.function = None;
        Some(self.joined_script(std::slice::from_ref(script)))
    }
}
