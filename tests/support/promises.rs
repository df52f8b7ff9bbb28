//! What holds for every report, whatever its case.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::{Report, Sandbox, items, script, text};

/// A check that passed, and the errors and warnings that would say the opposite.
const CONTRADICTIONS: [(&str, &str); 14] = [
    (
        "^The (command links|(build|command) succeeds)",
        r"^error (link|build)\.",
    ),
    ("^The (log shows no failure|run in the log)", "^error "),
    (
        "will load$|^The loader finds|^Every symbol",
        r"^error loader\.",
    ),
    (" runs on ", r"^error gpu\.(no-kernel-image|ptx-too-new)"),
    ("^Driver .* is installed", r" driver\.missing"),
    (
        "^The kernel module and .* match",
        r" driver\.version-mismatch",
    ),
    (
        "^The driver runs CUDA",
        r" driver\.(too-old|missing|version-mismatch|stub-loaded)",
    ),
    (
        "is complete and in use",
        r"^error toolkit\.(broken|mixed|not-found)",
    ),
    (" builds for ", r" arch\.unsupported"),
    (
        "^nvcc accepts",
        r" compiler\.(unsupported-host|host-not-found)",
    ),
    (r"L4T .* runs? CUDA", r" jetson\.l4t-mismatch"),
    ("over ssh find CUDA", r" jetson\.ssh-environment"),
    ("memory enough", r" system\.out-of-memory"),
    ("^MATLAB .* finds CUDA", r" matlab\.toolkit-mismatch"),
];

/// What a report is about.
pub(crate) enum Subject<'a> {
    /// This machine, and the files in a sandbox.
    Live(&'a Sandbox),
    /// A mock machine.
    Root(PathBuf),
    /// The text of a log from another machine.
    Log(&'a str),
}

/// Makes a report, which must leave nothing in the work folder, the home or TMPDIR.
pub(crate) fn report(sandbox: &mut Sandbox, arguments: &str) -> Report {
    let (home, temporary) = (Sandbox::new(), Sandbox::new());
    let usual = sandbox.environment.clone();
    for (name, folder) in [("HOME", &home), ("TMPDIR", &temporary)] {
        let path = folder.folder.path().display().to_string();
        sandbox.environment.insert(name.into(), path);
    }
    let before = (sandbox.stamps(), home.stamps());

    let report = sandbox.report(arguments);

    assert_eq!(sandbox.stamps(), before.0, "it wrote in the work folder");
    assert_eq!(home.stamps(), before.1, "it wrote in the home");
    let left = std::fs::read_dir(temporary.path("")).unwrap().collect_vec();
    assert!(left.is_empty(), "it left {left:?} in TMPDIR");
    sandbox.environment = usual;
    report
}

/// `command` is the user's own, whose paths a fix may repeat.
pub(crate) fn assert_kept(report: &Report, subject: &Subject, command: &str) {
    assert_no_ok_is_contradicted(report);
    let system = System::of(subject);
    for fix in fixes(report) {
        system.assert_suits(fix);
        assert_paths_exist(fix, subject, command);
    }
    match subject {
        Subject::Live(sandbox) => assert_verified_fixes_work(report, sandbox),
        Subject::Root(_) | Subject::Log(_) => assert!(
            !report.claims_proof() && report["repair"]["verified"] != true,
            "nothing was run, so nothing is verified"
        ),
    }
}

fn fixes(report: &Report) -> impl Iterator<Item = &Value> {
    let findings = items(&report["findings"]).iter();
    findings.flat_map(|finding| items(&finding["fixes"]))
}

fn has(text: &str, pattern: &str) -> bool {
    Regex::new(pattern).unwrap().is_match(text)
}

fn assert_no_ok_is_contradicted(report: &Report) {
    for passed in items(&report["passed"]) {
        let ok = text(&passed["title"]);
        let opposites = CONTRADICTIONS.iter().filter(|(title, _)| has(ok, title));
        for (_, opposite) in opposites {
            for finding in items(&report["findings"]) {
                let raised = format!("{} {}", text(&finding["severity"]), text(&finding["id"]));
                assert!(
                    finding["severity"] == "info" || !has(&raised, opposite),
                    "'ok {ok}' stands beside {raised}: {}",
                    finding["title"]
                );
            }
        }
    }
}

/// Worked out here, and not taken from the report, so that a wrong guess of cudoctor's shows.
struct System {
    has_apt: bool,
    is_jetson: bool,
    is_container: bool,
}

impl System {
    fn of(subject: &Subject) -> Self {
        match subject {
            Subject::Live(_) => Self::under(Path::new("/")),
            Subject::Root(root) => Self::under(root),
            Subject::Log(log) => Self::of_log(log),
        }
    }

    fn under(root: &Path) -> Self {
        let holds = |path| exists_under(root, Path::new(path));
        Self {
            has_apt: holds("/var/lib/dpkg"),
            is_jetson: holds("/etc/nv_tegra_release")
                || holds("/usr/lib/aarch64-linux-gnu/tegra")
                || holds("/proc/device-tree/compatible"),
            is_container: holds("/.dockerenv") || holds("/run/.containerenv"),
        }
    }

    fn of_log(log: &str) -> Self {
        let is_jetson = has(
            log,
            r"(?i)\b(jetson|jetpack|l4t|tegra|orin|nvdla)|libnv(dla|rm)",
        );
        Self {
            has_apt: is_jetson || has(log, r"(?i)ubuntu|debian|\bapt\b|dpkg|-linux-gnu|dist-pack"),
            is_jetson,
            is_container: has(log, r"(?m)^#[0-9]+ [0-9.]+ |^Step [0-9]+/[0-9]+ :"),
        }
    }

    fn assert_suits(&self, fix: &Value) {
        let commands = script(&fix["commands"]);
        let needs = [
            (r"\b(apt|apt-get|apt-mark|dpkg) ", self.has_apt),
            (r"\b(dnf|yum|pacman|zypper) ", !self.has_apt),
            ("nvidia-l4t|nvidia-jetpack|nv_tegra_release", self.is_jetson),
            (r"install .*(nvidia-driver|cuda-drivers)", !self.is_jetson),
            (
                r"\b(modprobe|rmmod|dkms|reboot|swapon)\b",
                !self.is_container,
            ),
        ];
        for (command, is_met) in needs {
            assert!(
                is_met || !has(&commands, command),
                "this is for another system: {commands}"
            );
        }
    }
}

fn assert_paths_exist(fix: &Value, subject: &Subject, command: &str) {
    for path in paths_needed_by(fix) {
        if command.contains(&path) {
            continue;
        }
        let exists = match subject {
            Subject::Live(sandbox) => sandbox.path(&path).exists(),
            Subject::Root(root) => exists_under(root, Path::new(&path)),
            Subject::Log(_) => return,
        };
        assert!(exists, "{path} does not exist, in {fix:#}");
    }
}

/// Absolute paths and the directories of `-I` and `-L`, but for those that the fix makes.
fn paths_needed_by(fix: &Value) -> Vec<String> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:^|[\s=:,("'])(?:-[IL]([\w./+-]+)(?: \w+')?|(/\w[\w./+-]*))([<*$]?)"#)
            .unwrap()
    });
    static MADE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:-o|>|tee(?: -a)?|mkdir(?: -p)?|ln -\w+ \S+|'f=) ?([^\s;]+)").unwrap()
    });
    let snippet = fix["snippet"].as_str().unwrap_or_default();
    // A line that a patch takes out may well name what is missing.
    let mut new_lines = snippet.lines().filter(|line| !line.starts_with('-'));
    let code = format!("{}\n{}", script(&fix["commands"]), new_lines.join("\n"));

    let made = MADE.captures_iter(&code).map(|found| found[1].to_owned());
    let made = made.collect_vec();
    let mut paths = Vec::new();
    for found in NAMED.captures_iter(&code) {
        let path = match found[0].strip_prefix("'-L") {
            Some(quoted) => quoted.trim_end_matches('\'').to_owned(),
            None => found.get(1).or(found.get(2)).unwrap().as_str().to_owned(),
        };
        let is_pattern = !found[3].is_empty();
        if !is_pattern
            && !made.contains(&path)
            && !["/dev/null", "/dev/zero"].contains(&path.as_str())
        {
            paths.push(path);
        }
    }
    paths
}

/// An absolute link in a mock leads to the mock's own files.
fn exists_under(root: &Path, path: &Path) -> bool {
    let mut here = root.to_owned();
    for name in path.strip_prefix("/").unwrap_or(path) {
        here.push(name);
        if let Ok(target) = here.read_link()
            && let Ok(inside) = target.strip_prefix("/")
        {
            here = root.join(inside);
        }
    }
    here.exists()
}

/// Each starts from the files as they were, and leaves them so.
fn assert_verified_fixes_work(report: &Report, sandbox: &Sandbox) {
    let verified = fixes(report).filter(|fix| fix["verified"] == true);
    let backup = Sandbox::new();
    let backup_path = backup.path(".").display().to_string();
    sandbox.sh(&format!("cp -a . '{backup_path}'"));
    for commands in verified.map(|fix| script(&fix["commands"])).unique() {
        assert!(!commands.is_empty(), "a verified fix has nothing to run");
        sandbox.sh(&commands);
        sandbox.sh(&format!(
            "find . -mindepth 1 -delete; cp -a '{backup_path}' ."
        ));
    }
}
