//! The guard: a trial's every write is taken back or refused, wherever it goes.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use crate::support::tools::toolkit;
use crate::support::{Report, Sandbox, in_project, text, tree};

/// CUDA 13 has no cudaThreadSynchronize, so only a trial gets past the compile.
const SOURCE: &str =
    "#include <cuda_runtime.h>\nint finish() { return cudaThreadSynchronize(); }\n";

/// A project, a home and an install prefix in one directory, and the backups in another.
struct Machine {
    files: Sandbox,
    state: Sandbox,
}

impl Machine {
    /// `recipe` is what the Makefile does after the compile.
    fn with_recipe(recipe: &str) -> Self {
        let (files, state) = (Sandbox::new(), Sandbox::new());
        let (home, prefix) = (files.path("home"), files.path("prefix"));
        let files = files
            .first_on_path(toolkit(13).join("bin"))
            .set("CUDOCTOR_TOOLKITS", toolkit(13).display())
            .set("CPATH", toolkit(13).join("include").display())
            .set("XDG_STATE_HOME", state.path("").display())
            .set("HOME", home.display())
            .set("PREFIX", prefix.display());
        files.write("project/app.cpp", SOURCE);
        files.write(
            "project/Makefile",
            format!("all: app.o\n\t{recipe}\napp.o: app.cpp\n\tg++ -c app.cpp\n"),
        );
        files.write("home/results/energies.csv", "1,2,3\n");
        files.write_program("prefix/bin/solver", "echo the release that works");
        Self { files, state }
    }

    fn report(&self, arguments: &str) -> Report {
        self.report_under("", arguments)
    }

    /// `wrapper` is a command that runs cudoctor, such as strace.
    fn report_under(&self, wrapper: &str, arguments: &str) -> Report {
        let output = self.files.try_sh(&format!(
            "cd project; {wrapper} \"$CUDOCTOR\" --json {arguments}"
        ));
        Report(serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr)))
    }

    /// Runs `fix`, and checks that it has left nothing changed.
    fn fix_without_keeping(&self, wrapper: &str, command: &str) -> Report {
        let before = tree::of(&self.files.path(""));
        let report = self.report_under(wrapper, &format!("fix --gpu sm_90 -- {command}"));
        tree::assert_unchanged(&before, &self.files.path(""), command);
        report
    }
}

fn is_verified(report: &Report) -> bool {
    report["repair"]["verified"] == true
}

const HAVOC: &str = "rm -rf $(HOME)/results; install app.o $(PREFIX)/bin/solver; install -D app.o $(PREFIX)/lib/new/app.o; \
    mv $(PREFIX)/bin $(PREFIX)/old; chmod 700 $(HOME); echo built >>$(HOME)/.history";

#[test]
fn what_a_trial_does_outside_the_project_is_taken_back() {
    let machine = Machine::with_recipe(HAVOC);
    machine
        .files
        .sh("ln project/app.cpp home/twin.cpp; chmod 444 project/app.cpp");
    xattr::set(
        machine.files.path("home/results/energies.csv"),
        "user.origin",
        b"run 1",
    )
    .unwrap();
    assert!(is_verified(&machine.fix_without_keeping("", "make")));
    assert_eq!(machine.state.sh("ls -A cudoctor"), "");
}

#[test]
fn an_install_is_kept_with_apply_and_taken_back_by_undo() {
    let machine = Machine::with_recipe(HAVOC);
    let before = ["home", "prefix"].map(|name| (tree::of(&machine.files.path(name)), name));
    assert!(is_verified(
        &machine.report("fix --apply --gpu sm_90 -- make")
    ));
    machine.files.sh("cmp project/app.o prefix/old/solver");
    machine.report("fix --undo");
    for (before, name) in before {
        tree::assert_unchanged(&before, &machine.files.path(name), "--undo");
    }
}

#[test]
fn a_kill_at_a_random_moment_loses_nothing() {
    let machine = Machine::with_recipe(&format!(
        "for i in 1 2 3 4 5; do {HAVOC}; mv $(PREFIX)/old $(PREFIX)/bin; done"
    ));
    let before = tree::of(&machine.files.path(""));
    let started = std::time::Instant::now();
    assert!(is_verified(&machine.fix_without_keeping("", "make")));
    let (whole_run, mut random) = (started.elapsed(), fastrand::Rng::with_seed(1));
    for round in 0..20 {
        let mut command = machine
            .files
            .command("cd project; exec \"$CUDOCTOR\" fix --json --gpu sm_90 -- make");
        let mut doctor = command
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole_run.mul_f32(random.f32()));
        // Only cudoctor is killed. Its trial must die with it.
        doctor.kill().unwrap();
        doctor.wait().unwrap();
        wait_for_end_of_group(doctor.id());
        machine.report("fix --undo");
        tree::assert_unchanged(&before, &machine.files.path(""), &format!("round {round}"));
    }
}

/// A process that has died counts as gone, whether or not anything has collected its status.
fn wait_for_end_of_group(group: u32) {
    let is_member = |stat: String| {
        let fields: Vec<&str> = stat.rsplit(") ").next().unwrap().split(' ').collect();
        fields[0] != "Z" && fields[2] == group.to_string()
    };
    for _ in 0..3000 {
        let stats = glob::glob("/proc/[0-9]*/stat").unwrap().flatten();
        if !stats.flat_map(std::fs::read_to_string).any(is_member) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("a trial has outlived cudoctor");
}

#[test]
fn a_process_that_a_trial_leaves_behind_is_ended() {
    let machine = Machine::with_recipe("setsid sleep 600 >/dev/null 2>&1 & echo $$! >pid");
    assert!(is_verified(
        &machine.report("fix --apply --gpu sm_90 -- make")
    ));
    machine
        .files
        .sh("! grep -qs '(sleep) [^Z]' /proc/$(cat project/pid)/stat");
}

#[test]
fn a_write_to_a_toolkit_is_refused_and_never_verified() {
    let mut machine = Machine::with_recipe("-rm -rf $(HOME)/cuda");
    machine.files.sh("mkdir -p home/cuda/{bin,include}; cp \"$NVCC13\" home/cuda/bin; touch home/cuda/include/cuda_runtime.h");
    let toolkits = format!(
        "{}:{}",
        toolkit(13).display(),
        machine.files.path("home/cuda").display()
    );
    machine.files = machine.files.set("CUDOCTOR_TOOLKITS", toolkits);
    let before = tree::of(&machine.files.path(""));
    let report = machine.report("fix --apply --gpu sm_90 -- make");
    tree::assert_unchanged(&before, &machine.files.path(""), "--apply");
    assert!(!is_verified(&report));
    assert!(text(&report.finding("build.write-refused")["title"]).contains("toolkit"));
}

#[test]
fn a_write_to_a_system_directory_is_refused_and_the_repair_is_still_shown() {
    let file = format!("/usr/local/cudoctor-test-{}", std::process::id());
    let machine = Machine::with_recipe(&format!("cp app.o {file}"));
    let report = machine.report("fix --apply --gpu sm_90 -- make");
    assert!(
        std::fs::remove_file(&file).is_err(),
        "the trial wrote {file}"
    );
    assert_eq!(report.errors(), ["build.write-refused", "link.removed-api"]);
    assert!(text(&report["findings"][0]["evidence"][0]).contains(&file));
    assert!(
        !is_verified(&report) && text(&report["repair"]["patch"]).contains("cudaDeviceSynchronize")
    );
}

#[test]
fn a_dry_run_runs_no_recipe_but_follows_make_into_its_directories() {
    // A signal is something that no journal could take back.
    let machine = Machine::with_recipe(
        "rm -rf $(HOME)/results && sh ./notify && $(MAKE) -C doc\n\t+./notify",
    );
    machine.files.write("project/app.cpp", "this is not C++");
    machine.files.write(
        "project/doc/Makefile",
        "STAMP := $(shell date >stamp)\nall:\n\t+../notify\n",
    );
    let mut listener = machine.files.command("exec sleep 600").spawn().unwrap();
    machine
        .files
        .write_program("project/notify", &format!("kill {}", listener.id()));
    let report = machine.fix_without_keeping("", "make");
    let ending = listener.try_wait().unwrap();
    listener.kill().unwrap();
    listener.wait().unwrap();
    assert_eq!((report.errors(), ending), (vec!["build.failed"], None));
}

#[test]
fn a_wrapper_of_the_linker_writes_nothing_that_stays() {
    let machine = Machine::with_recipe("");
    machine.files.write_program(
        "project/g++",
        "set -e; echo \"$*\" >>$HOME/links.log; rm -rf $PREFIX; exec /usr/bin/g++ \"$@\"",
    );
    machine
        .files
        .sh("cd project; echo 'int main() {}' >main.cpp; g++ -c main.cpp");
    let before = tree::of(&machine.files.path(""));
    assert_eq!(
        machine.report("link -- ./g++ main.o -o app").errors(),
        [""; 0]
    );
    tree::assert_unchanged(&before, &machine.files.path(""), "link");
}

#[test]
fn a_change_by_another_program_is_named_and_not_called_restored() {
    let machine = Machine::with_recipe("echo >../home/ask; cat ../home/answer");
    let output = machine.files.try_sh(
        "mkfifo home/ask home/answer; cd project
         (read -r <../home/ask; echo mine >notes; echo >../home/answer) &
         \"$CUDOCTOR\" fix --gpu sm_90 -- make",
    );
    assert!(
        output.stderr.contains("another program changed"),
        "{}",
        output.stderr
    );
    assert!(!output.stderr.contains("as they were"));
    assert_eq!(machine.files.read("project/notes"), "mine\n");
}

#[test]
#[ignore = "needs strace"]
fn without_a_guard_no_change_is_tried() {
    let machine = Machine::with_recipe(HAVOC);
    let report = machine.fix_without_keeping("strace -f -o /dev/null -e trace=none", "make");
    assert_eq!(report.errors(), ["link.removed-api"]);
    assert!(!report.claims_proof() && report["unknown"].to_string().contains("none was run"));
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_gets_everything_back_and_spares_the_files_of_others() {
    let machine = Machine::with_recipe(
        "chmod -R u+w $(HOME); rm -rf $(HOME)/results; mkdir -p out/a; chmod -R a-w out; rm -f by-root",
    );
    machine
        .files
        .sh("chmod -R a-w home/results; chown -R nobody . \"$XDG_STATE_HOME\"; chmod 755 .");
    // The right to read stays, since the toolkit lies in root's home.
    let as_nobody = "setpriv --reuid=nobody --regid=0 --clear-groups --inh-caps=+dac_read_search --ambient-caps=+dac_read_search";
    assert!(is_verified(&machine.fix_without_keeping(as_nobody, "make")));

    machine.files.write("project/by-root", "from sudo make");
    let report = machine.fix_without_keeping(as_nobody, "make");
    assert!(text(&report.finding("build.write-refused")["evidence"][0]).contains("another user"));
}

#[test]
#[ignore = "needs root"]
fn undo_works_on_a_full_disk() {
    let machine =
        Machine::with_recipe("head -c 200k /dev/zero >large; kill -9 $$(cat $(HOME)/pid)");
    machine.files.write_program(
        "inside",
        r#"set -e; mkdir disk; mount -t tmpfs -o size=400k none disk; cp project/* disk; cd disk
        sh -c 'echo $$ >$HOME/pid; exec "$CUDOCTOR" fix --json --gpu sm_90 -- make' || test -f large
        cat /dev/zero >filler || "$CUDOCTOR" fix --undo
        cmp app.cpp ../project/app.cpp; test "$(echo *)" = 'Makefile app.cpp filler'"#,
    );
    machine.files.sh("unshare -m ./inside");
}

#[test]
#[ignore = "needs python3-venv"]
fn pip_install_is_verified_and_taken_back() {
    let machine = Machine::with_recipe("");
    machine.files.write(
        "project/setup.py",
        "from setuptools import setup, Extension\nsetup(name='app', version='1', ext_modules=[Extension('app', ['app.cpp'])])\n",
    );
    machine
        .files
        .sh("python3 -m venv --system-site-packages home/venv");
    let install = "../home/venv/bin/pip install --no-index --no-build-isolation .";
    let report = machine.fix_without_keeping("", install);
    assert!(is_verified(&report), "{:#}", report["findings"]);
    machine.report(&format!("fix --apply --gpu sm_90 -- {install}"));
    machine
        .files
        .sh("ls home/venv/lib/*/site-packages/app.*.so");
}

#[test]
fn undo_belongs_to_one_project_even_in_a_shared_repository() {
    for repository in ["home", "home/code"] {
        let machine = Machine::with_recipe("");
        machine.files.sh(&format!("mkdir -p {repository}/.git home/code/thesis; mv project home/code; ln -s home/code/project ."));
        assert!(is_verified(
            &machine.report("fix --apply --gpu sm_90 -- make")
        ));
        machine
            .files
            .sh("cd home/code/thesis; \"$CUDOCTOR\" fix --undo | grep 'nothing to undo'");
        machine.report("fix --undo");
        assert_eq!(machine.files.read("project/app.cpp"), SOURCE);
    }
}

#[test]
fn after_undo_make_takes_nothing_of_the_edited_source_for_up_to_date() {
    let machine = Machine::with_recipe("");
    machine.files.sh("touch -d 2020-01-01 project/app.cpp");
    machine.report("fix --apply --gpu sm_90 -- make");
    machine.files.sh("make -B -C project");
    machine.report("fix --undo");
    machine.files.sh("! make -q -C project app.o");
}

#[test]
fn a_kept_run_of_backup_format_1_is_undone() {
    let machine = Machine::with_recipe("");
    let stored = in_project("tests/backups/format-1");
    machine.files.sh(&format!(
        r#"rm -r project; cp -r {0}/project .; store=$XDG_STATE_HOME/cudoctor/0123456789abcdef; mkdir -p $store
        cp -r {0}/kept-1 $store; printf %s "$PWD/project" >$store/project; chmod 640 $store/kept-1/*
        sed -i "s|/work/solver|$PWD/project|" $store/kept-1/journal.jsonl"#,
        stored.display()
    ));
    let report = machine.report("fix --undo");
    assert_eq!(report["unknown"].as_array().map(Vec::len), Some(0));
    assert_eq!(machine.files.read("project/app.cpp"), SOURCE);
    assert_eq!(
        machine
            .files
            .sh("cd project; ls; cat old.o; stat -c %a app.cpp"),
        "Makefile\napp.cpp\nold.o\nthe user's object\n640\n"
    );
}

#[test]
fn a_saved_patch_applies_and_is_not_emptied_by_a_later_run() {
    let machine = Machine::with_recipe("");
    let lines: [&[u8]; 4] = [
        b"#include <cuda_runtime.h>\n#define API_KEY \"FAKE-SECRET-1\"\n",
        b"int f() { return cudaThreadExit(); }\n",
        b"// Ger\xe4t\n",
        b"int g;\n",
    ];
    machine.files.write("project/app.cpp", lines.concat());
    let report = machine.report("fix --patch ../port.diff --gpu sm_90 -- make");
    assert!(is_verified(&report) && !report.to_string().contains("FAKE-SECRET"));
    machine.files.sh("cd project; git apply ../port.diff");
    machine.report("fix --patch ../port.diff --gpu sm_90 -- make");
    machine.files.sh("grep -a cudaDeviceReset port.diff");
}

#[test]
fn a_line_is_run_as_the_users_shell_would() {
    let machine = Machine::with_recipe("echo \"$$PWD\" >where");
    machine.files.sh("mv project disk; ln -s disk project");
    // make's failure counts although the line hides it, and that of `rm` does not.
    let report = machine
        .report("fix --apply --gpu sm_90 -- 'rm absent; yes | head -1 && make | cat; echo done'");
    assert!(is_verified(&report), "{:#}", report["findings"]);
    assert!(machine.files.read("project/where").ends_with("/project\n"));
    assert!(text(&report["repair"]["directory"]).ends_with("/project"));
}
