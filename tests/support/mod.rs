//! What the test programs share. Each uses only a part of it.
#![allow(dead_code)]

pub(crate) mod cases;
pub(crate) mod mock;
pub(crate) mod promises;
pub(crate) mod snapshot;
pub(crate) mod terminal;
pub(crate) mod tools;
pub(crate) mod tree;

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_cudoctor");

pub(crate) fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A report that has been checked against the schema.
#[derive(Debug)]
pub(crate) struct Report(pub Value);

impl std::ops::Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
}

pub(crate) fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is no text"))
}

impl Report {
    pub(crate) fn ids(&self, severity: &str) -> Vec<&str> {
        items(&self["findings"])
            .iter()
            .filter(|finding| finding["severity"] == severity)
            .map(|finding| text(&finding["id"]))
            .collect()
    }

    pub(crate) fn errors(&self) -> Vec<&str> {
        self.ids("error")
    }

    pub(crate) fn finding(&self, id: &str) -> &Value {
        items(&self["findings"])
            .iter()
            .find(|finding| finding["id"] == id)
            .unwrap_or_else(|| panic!("no {id} in {:#}", self["findings"]))
    }

    pub(crate) fn claims_proof(&self) -> bool {
        items(&self["findings"])
            .iter()
            .flat_map(|finding| items(&finding["fixes"]))
            .any(|fix| fix["verified"] == true)
    }
}

pub(crate) fn script(commands: &Value) -> String {
    items(commands)
        .iter()
        .map(text)
        .collect::<Vec<_>>()
        .join("\n")
}

/// A folder to work in, with an environment that holds nothing of the developer's own.
pub(crate) struct Sandbox {
    folder: tempfile::TempDir,
    environment: BTreeMap<String, String>,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let fixed = [
            ("PATH", "/usr/bin:/bin"),
            ("LANG", "C.UTF-8"),
            ("TERM", "xterm"),
            ("SOURCE_DATE_EPOCH", "1798884000"),
        ];
        let environment = fixed
            .map(|(name, value)| (name.into(), value.into()))
            .into_iter()
            .chain(tools::variables())
            .collect();
        Self {
            folder: tempfile::tempdir().unwrap(),
            environment,
        }
    }

    pub(crate) fn with_sources() -> Self {
        let sandbox = Self::new();
        sandbox.sh(&format!(
            "cp '{}'/* .",
            in_project("tests/sources").display()
        ));
        sandbox
    }

    /// A project for an old GPU and an old CUDA, with CUDA 13 as the only toolkit.
    pub(crate) fn with_solver() -> Self {
        let cuda = tools::toolkit(13);
        let sandbox = Self::new()
            .first_on_path(cuda.join("bin"))
            .set("CUDOCTOR_TOOLKITS", cuda.display())
            .set("LIBRARY_PATH", cuda.join("lib").display());
        let solver = in_project("tests/solver");
        sandbox.sh(&format!("cp '{}'/* .", solver.display()));
        let state = sandbox.path(".state");
        sandbox.set("XDG_STATE_HOME", state.display())
    }

    pub(crate) fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.insert(name.into(), value.to_string());
        self
    }

    pub(crate) fn first_on_path(self, folder: impl AsRef<Path>) -> Self {
        let path = format!("{}:{}", folder.as_ref().display(), self.environment["PATH"]);
        self.set("PATH", path)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn write_program(&self, name: &str, script: &str) {
        self.write(name, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.path(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A shell line, in which `$CUDOCTOR` is the binary.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new("/bin/bash");
        command
            .args(["-ec", line])
            .current_dir(self.path(""))
            .env_clear()
            .envs(&self.environment)
            .env("CUDOCTOR", BINARY)
            .stdin(Stdio::null());
        command
    }

    pub(crate) fn try_sh(&self, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Output {
            status: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }

    pub(crate) fn sh(&self, line: &str) -> String {
        let output = self.try_sh(line);
        assert_eq!(
            output.status, 0,
            "{line}\n{}{}",
            output.stdout, output.stderr
        );
        output.stdout
    }

    pub(crate) fn doctor(&self, arguments: &str) -> Output {
        self.try_sh(&format!("exec \"$CUDOCTOR\" {arguments}"))
    }

    /// Runs the doctor for JSON. Every such report must fit the schema, and its exit status its findings.
    pub(crate) fn report(&self, arguments: &str) -> Report {
        static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
            let schema = std::fs::read_to_string(in_project("assets/report.schema.json")).unwrap();
            jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap()
        });
        let output = self.doctor(&format!("--json {arguments}"));
        let report = Report(
            serde_json::from_str(&output.stdout)
                .unwrap_or_else(|_| panic!("{arguments}: {}", output.stderr)),
        );
        SCHEMA
            .validate(&report)
            .unwrap_or_else(|why| panic!("{arguments}: {why}"));
        assert_eq!(
            output.status,
            i32::from(!report.errors().is_empty()),
            "{arguments}: {}",
            output.stderr
        );
        report
    }

    /// Expects status 2 and a message with these words.
    pub(crate) fn assert_refuses(&self, arguments: &str, words: &[&str]) {
        let output = self.doctor(arguments);
        assert_eq!(output.status, 2, "{arguments}: {}", output.stderr);
        words.iter().for_each(|word| {
            assert!(
                output.stderr.contains(word),
                "{arguments}: no '{word}' in {}",
                output.stderr
            )
        });
    }

    /// Differs after any write in the folder, even of a file that was removed again.
    pub(crate) fn stamps(&self) -> Vec<(PathBuf, i64, i64)> {
        let everything = glob::glob(self.path("**/*").to_str().unwrap())
            .unwrap()
            .flatten()
            .chain([self.path("")]);
        everything
            .map(|path| {
                path.symlink_metadata()
                    .map(|found| (path, found.ctime(), found.ctime_nsec()))
                    .unwrap()
            })
            .collect()
    }
}
