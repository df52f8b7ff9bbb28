//! A Python environment that exists only in memory, for the rules' own tests.

use itertools::Itertools;

use super::check_import;
use super::facts::{Imported, Missing, PythonFacts};
use crate::base::{Capability, PathBuf, Version};
use crate::diagnose::Diagnosis;
use crate::diagnose::cause::Cause;
use crate::diagnose::context::Context;
use crate::diagnose::load::Lack;
use crate::diagnose::remedy::Change;
use crate::observe::binary::{Code, CodeKind};
use crate::observe::inventory::Machine;
use crate::observe::process::Library;
use crate::observe::python::{
    Distribution, Environment, Interpreter, NativeFile, Package, Stage, table,
};

/// A line for each diagnosis, with its severity, id and case. A line for each of its remedies follows it.
pub(crate) fn in_lines(diagnoses: &[Diagnosis]) -> Vec<String> {
    let context = Context::default();
    let mut lines = Vec::new();
    for found in diagnoses {
        let fields = found.cause.fields();
        let case = fields.get("case").and_then(|it| it.as_str());
        let heading = format!("{} {}", found.severity, found.id().as_str());
        lines.push([heading.as_str()].into_iter().chain(case).join(" "));
        lines.extend(found.remedies.iter().map(|remedy| match &remedy.change {
            Change::Wheels(it) => it.commands(&context).join("; ").replace("python3 -m ", ""),
            other => other.summary(&context),
        }));
    }
    lines
}

/// The rules are asked about the last package. A relative path is one below `/site`.
#[derive(Clone, Default)]
pub(crate) struct TestPython {
    pub interpreter: Interpreter,
    pub packages: Vec<Package>,
    pub loader_path: Vec<PathBuf>,
    pub preloaded: Vec<PathBuf>,
    pub l4t: Option<Version>,
    pub absent_variant: Option<(Version, bool)>,
    wheels: Vec<Distribution>,
    gpu: Option<(Capability, Version)>,
    libraries: Vec<Library>,
    missing: Vec<Missing>,
    lacks: Vec<Lack>,
}

fn in_site(path: &str) -> PathBuf {
    PathBuf::from("/site").join(path)
}

impl TestPython {
    /// An environment that begins with this release of PyTorch.
    pub(crate) fn torch(version: &str, cuda: &str) -> Self {
        Self::default().package(&format!("torch {version}"), cuda)
    }

    /// Installs a distribution, such as `jax 0.6.2`.
    pub(crate) fn wheel(mut self, release: &str) -> Self {
        let (name, version) = release.split_once(' ').expect("a name and a version");
        self.wheels.push(Distribution {
            name: name.into(),
            version: version.into(),
            site: "/site".into(),
            record: in_site(release),
            ..Distribution::default()
        });
        self
    }

    /// Installs a distribution that has a row in the table. `cuda` is the release that built it, or `cpu`.
    pub(crate) fn package(mut self, release: &str, cuda: &str) -> Self {
        self = self.wheel(release);
        let wheel = self.wheels.last().unwrap();
        let mut rows = table::rows().iter();
        let row = rows.find(|row| row.rank_of(&wheel.name).is_some());
        self.packages.push(Package {
            name: wheel.name.clone(),
            version: Some(wheel.version.clone()),
            has_cuda: Some(cuda != "cpu"),
            cuda: Version::leading(cuda),
            ..Package::of_row(row.expect("a known package"), &wheel.site)
        });
        self
    }

    /// Gives the last wheel a requirement.
    pub(crate) fn requiring(mut self, line: &str) -> Self {
        let wheel = self.wheels.last_mut().unwrap();
        wheel.requirements.push(line.into());
        self
    }

    /// Gives the last wheel a file, which overwrites any that an earlier wheel has at that path.
    pub(crate) fn holding(mut self, path: &str) -> Self {
        let size = Some(self.wheels.len() as u64);
        self.wheels.last_mut().unwrap().files.push(NativeFile {
            path: in_site(path),
            recorded_size: size,
            size,
        });
        self.with_size(path, size)
    }

    /// Changes a file on disk and leaves the records alone. With no size, the file is gone.
    pub(crate) fn with_size(mut self, path: &str, size: Option<u64>) -> Self {
        let files = self.wheels.iter_mut().flat_map(|it| &mut it.files);
        for file in files.filter(|it| it.path == in_site(path)) {
            file.size = size;
        }
        self
    }

    /// Gives the last package machine code for these GPUs.
    pub(crate) fn built_for(mut self, gpus: &[u32]) -> Self {
        let code = |gpu: &u32| Code {
            target: Capability(*gpu).target(),
            kind: CodeKind::Cubin,
        };
        self.packages.last_mut().unwrap().targets = gpus.iter().map(code).collect();
        self
    }

    /// Adds a GPU, and a driver that supports this release of CUDA.
    pub(crate) fn on_gpu(mut self, gpu: u32, driver_cuda: &str) -> Self {
        self.gpu = Some((Capability(gpu), Version::leading(driver_cuda).unwrap()));
        self
    }

    pub(crate) fn loading(mut self, path: &str) -> Self {
        self.libraries.push(Library {
            name: in_site(path).file_name().unwrap().into(),
            path: Some(in_site(path)),
            ..Library::default()
        });
        self
    }

    /// The import does not find a library. `elsewhere` is a directory outside the wheels that has it.
    pub(crate) fn missing(mut self, name: &str, stage: Stage, elsewhere: Option<&str>) -> Self {
        let library = Library {
            name: name.into(),
            ..Library::default()
        };
        self.missing.push(Missing {
            library,
            stage,
            elsewhere: elsewhere.map(PathBuf::from),
        });
        self
    }

    /// The import loads a library, and does not find a symbol in it.
    pub(crate) fn lacking(mut self, symbol: &str, library: &str) -> Self {
        self.lacks.push(Lack {
            needed_by: in_site("extension.so"),
            name: symbol.into(),
            library: Some(in_site(library)),
            in_general: Diagnosis::new(Cause::LoaderWrongVersion {
                library: None,
                file: None,
                symbol: Some(symbol.into()),
                wheel: None,
                case: None,
            }),
        });
        self.loading(library)
    }

    /// What all the rules together make of the import, as [`in_lines`] writes it.
    pub(crate) fn findings(&self) -> Vec<String> {
        let (interpreter, wheels) = (self.interpreter.clone(), self.wheels.clone());
        let mut environment = Environment::of(interpreter, wheels, "x86_64");
        environment.packages = self.packages.clone();
        let (gpu, driver_cuda) = self.gpu.clone().unzip();
        let facts = PythonFacts {
            environment: &environment,
            imports: Vec::new(),
            gpus: Vec::from_iter(gpu),
            has_gpu: gpu.is_some(),
            driver_cuda,
            driver_cuda_is_guess: false,
            is_tegra: self.l4t.is_some(),
            l4t: self.l4t.clone(),
            toolkit_cuda: None,
            loader_path: self.loader_path.clone(),
            preloaded: self.preloaded.clone(),
        };
        let import = Imported {
            libraries: self.libraries.clone(),
            missing: self.missing.clone(),
            lacks: self.lacks.clone(),
            absent_variant: self.absent_variant.clone(),
            ..Imported::unread(self.packages.last().unwrap())
        };
        let machine = Machine::with(Vec::new(), Vec::new(), None);
        let verdict = check_import(&machine, &facts, &import);
        // A rule that panics finds nothing, which must not pass for a healthy environment.
        assert!(machine.host.take_unknown().is_empty(), "a rule panicked");
        in_lines(&verdict.diagnoses)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.findings().is_empty()
    }
}
