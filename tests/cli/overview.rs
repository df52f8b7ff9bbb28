//! The first screen of the health report, and the keys that act on it.

use crate::support::Sandbox;
use crate::support::mock::Mock;
use crate::support::terminal::Terminal;
use crate::support::tools::toolkit;

const USUAL: (u16, u16) = (80, 24);
const BASHRC: &str = "case $- in *i*) ;; *) return;; esac\nalias ll='ls -l'\n";

fn ready_orin() -> Mock {
    let with_library = |mock: Mock, name| {
        mock.file(
            &format!("usr/local/cuda-12.6/lib64/lib{name}.so"),
            "library",
        )
    };
    ["cudart", "cufft", "cusolver", "cublas"]
        .into_iter()
        .fold(Mock::orin(), with_library)
        .file("usr/lib/aarch64-linux-gnu/libcudnn.so.9.3.0", "library")
        .file(
            "home/ana/.bashrc",
            "export PATH=/usr/local/cuda/bin:$PATH LD_LIBRARY_PATH=/usr/local/cuda/lib64\n",
        )
}

#[test]
fn a_healthy_and_a_broken_jetson_at_two_sizes() {
    for (name, mock) in [
        ("healthy", ready_orin()),
        ("broken", ready_orin().toolkit("13.0.88", 15)),
    ] {
        mock.sandbox.doctor("--root root -o saved.json");
        mock.sandbox.sh("sed -i \"s|$PWD|/work|g\" saved.json");
        for size in [USUAL, (140, 40)] {
            let screen = Terminal::start(&mock.sandbox, "view saved.json", size).screen();
            insta::assert_snapshot!(format!("{name}-{}x{}", size.0, size.1), screen);
        }
        let post = mock.sandbox.doctor("view saved.json --markdown").stdout;
        insta::assert_snapshot!(
            format!("{name}-markdown"),
            post.replace(env!("CARGO_PKG_VERSION"), "<version>")
        );
    }
}

#[test]
fn no_size_of_screen_is_too_small_to_draw() {
    let sandbox = Mock::orin().toolkit("13.0.88", 15).sandbox;
    sandbox.doctor("--root root -o saved.json");
    for size in [(1, 1), (10, 4), (20, 60), (200, 5)] {
        let mut terminal = Terminal::start(&sandbox, "view saved.json", size);
        terminal.press("j\r\rG3");
        assert_eq!(terminal.finish("q").code(), Some(1), "{size:?}");
    }
}

/// A running machine whose toolkit is installed, and is not on PATH.
fn off_path() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("home/.bashrc", BASHRC);
    let home = sandbox.path("home");
    sandbox
        .set("LIBRARY_PATH", toolkit(13).join("lib").display())
        .set("HOME", home.display())
        .set("SHELL", "/bin/bash")
        .set("CUDOCTOR_TOOLKITS", toolkit(13).display())
}

/// Presses `a`, and waits for the question on the ordinary screen.
fn begin_to_apply(terminal: &mut Terminal, question: &str) {
    terminal.type_text("a");
    terminal.wait_for_line(question);
}

#[test]
fn a_setting_turns_its_row_green_and_the_same_key_takes_it_back() {
    let sandbox = off_path();
    let mut terminal = Terminal::start(&sandbox, "--no-probes", (120, 40));
    terminal.wait_for("a apply fix").wait_for("✗ Toolkit");

    begin_to_apply(&mut terminal, "Write them now? [y/N]");
    terminal.send("\r").wait_for("a apply fix");
    assert_eq!(sandbox.read("home/.bashrc"), BASHRC);

    begin_to_apply(&mut terminal, "Write them now? [y/N]");
    terminal.send("y\r").wait_for("✓ Toolkit").wait_until_idle();
    assert!(terminal.is_coloured("✓ Toolkit"));
    assert!(sandbox.read("home/.bashrc").starts_with(BASHRC));
    let found = sandbox.sh("bash -ic 'command -v nvcc' 2>/dev/null");
    assert_eq!(found.trim(), toolkit(13).join("bin/nvcc").to_str().unwrap());

    Terminal::start(&sandbox, "--no-probes", (120, 40)).wait_for("Open a new terminal");

    begin_to_apply(&mut terminal, "Remove them now? [y/N]");
    terminal.send("y\r").wait_for("✗ Toolkit");
    assert_eq!(sandbox.read("home/.bashrc"), BASHRC);
}

#[test]
fn a_setting_goes_where_a_shell_that_leaves_early_reads_it() {
    let sandbox = off_path();
    sandbox.write("home/.bashrc", "return\n");
    let mut terminal = Terminal::start(&sandbox, "--no-probes", (120, 40));
    terminal.wait_for("a apply fix");
    begin_to_apply(&mut terminal, "Write them now? [y/N]");
    terminal.send("y\r").wait_for("✓ Toolkit");
    let found = sandbox.sh("bash -ic 'command -v nvcc' 2>/dev/null");
    assert_eq!(found.trim(), toolkit(13).join("bin/nvcc").to_str().unwrap());
}

#[test]
fn a_command_runs_on_the_terminal_and_can_ask_for_a_password() {
    // The machine lacks a compiler. Its package manager wants a password, and then brings one.
    let sandbox = Sandbox::new();
    let install = "printf 'Password: '; read -r word; [ \"$word\" = open ] && /bin/ln -s /usr/bin/g++ /usr/bin/gcc bin";
    for name in ["sudo", "apt"] {
        sandbox.write_program(&format!("bin/{name}"), install);
    }
    let bin = sandbox.path("bin");
    let sandbox = sandbox
        .set("PATH", bin.display())
        .first_on_path(toolkit(13).join("bin"));
    let mut terminal = Terminal::start(&sandbox, "--no-probes", (120, 40));
    terminal.wait_for("✗ Compiler").wait_until_idle();
    begin_to_apply(&mut terminal, "Run this now? [y/N]");
    terminal.type_text("y\r");
    terminal.wait_for_line("Password:");
    terminal.type_text("open\r");
    terminal.wait_for_line("Press Enter to go back");
    terminal.send("\r").wait_for("✓ Compiler");
}

#[test]
fn nothing_from_a_saved_report_or_another_root_is_applied_or_exported_as_a_command() {
    let sandbox = Mock::pc("550.54.14", "NVIDIA GeForce RTX 3080")
        .toolkit("12.4.131", 13)
        .link("usr/local/cuda", "gone")
        .sandbox;
    sandbox.doctor("--root root -o saved.json");
    sandbox.sh("sed -i 's/\"root\": \".*\"/\"root\": null/' saved.json");
    for arguments in ["view saved.json", "--root root"] {
        let mut terminal = Terminal::start(&sandbox, arguments, USUAL);
        terminal.wait_for("ln -sfn").wait_until_idle();
        assert!(!terminal.screen().contains("a apply"));
        terminal
            .press("a")
            .wait_for("Only the fixes of this running machine");
        terminal.press("e\x15fixes.sh\r").wait_for("Saved fixes.sh");
        let script = sandbox.sh("cat fixes.sh; rm fixes.sh");
        assert!(script.contains("# sudo ln -sfn"), "{script}");
        assert!(
            script
                .lines()
                .all(|line| line.is_empty() || line.starts_with('#') || line == "set -e")
        );
    }
}
