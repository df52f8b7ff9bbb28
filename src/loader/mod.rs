//! Will a program or library load here, and has it code for this GPU? Nothing is run to find out.

mod gpu;
mod hwcaps;
mod image;
mod symbols;

use itertools::Itertools;

pub use image::{Image, Library};

use crate::base::text::{count, some_of};
use crate::base::{Path, Version};
use crate::binary::{self, Kind};
use crate::cause::{Cause, Diagnosis, Fact, Setting, Tag, Verdict};
use crate::inventory::Machine;
use crate::provider::{Shelf, catalogue};
use crate::search::{is_stub, linker::library_name};

pub struct Examination {
    pub libraries: Vec<Library>,
    pub verdict: Verdict,
}

pub fn examine(machine: &Machine, file: &Path) -> binary::Result<Examination> {
    let image = Image::of(machine, file)?;
    let mut verdict = Verdict::default();
    let main = &image.objects[0];
    let is_native = machine.architecture().is_none_or(|cpu| cpu == main.cpu.to_string() || cpu == "arm");
    let has_interpreter = main.interpreter.as_ref().is_some_and(|path| machine.host.exists(path));
    if !is_native && !has_interpreter {
        let foreign = Diagnosis::new(Cause::WrongCpu).fact(Fact::File, file).fact(Fact::Found, main.cpu);
        verdict.raise(
            foreign.maybe(Fact::Cpu, machine.architecture()).tag(Tag::Installed).because("its ELF header says so"),
        );
        gpu::judge(machine, &image, &mut verdict);
        return Ok(Examination { libraries: Vec::new(), verdict });
    }
    if let Some(path) = main.interpreter.as_ref().filter(|_| !has_interpreter && main.kind == Kind::Program) {
        let lost = Diagnosis::new(Cause::LoaderLibraryNotFound).fact(Fact::Library, path);
        verdict.raise(
            lost.because(format!("{file} names {path} as its loader; starting it says \"No such file or directory\"")),
        );
    }
    absent_libraries(machine, &image, &mut verdict);
    stubs(machine, &image, &mut verdict);
    symbols::judge(machine, &image, &mut verdict);
    verdict.diagnoses.extend(two_runtimes(&image));
    driver(machine, &image, &mut verdict);
    gpu::judge(machine, &image, &mut verdict);

    let mut around = Setting::default();
    around.tags.extend(image.matlab.iter().flat_map(|_| [Tag::Matlab, Tag::Mex]));
    verdict.diagnoses.iter_mut().for_each(|diagnosis| diagnosis.setting.fill_from(&around));
    Ok(Examination { libraries: image.libraries, verdict })
}

/// What to install for a library of this name: `CUDA 9.0` for libcudart.so.9.0.
pub fn product_with(file_name: &str) -> Option<String> {
    let name = library_name(file_name.as_ref())?;
    // cuDNN and TensorRT come in parts, such as libcudnn_ops.
    let library =
        catalogue::library_named(name).or_else(|| catalogue::library_named(name.split(['_', '-']).next()?))?;
    let Some(version) = Version::of_library(file_name) else { return library.package.clone() };
    let follows_toolkit =
        matches!(library.name.as_str(), "cudart" | "cublas" | "cublasLt" | "nvrtc") || version.precision() > 1;
    Some(match version.to_string().as_str() {
        "11.0" if library.name == "cudart" => "CUDA 11".into(),
        _ if follows_toolkit && !library.is_apart => format!("CUDA {version}"),
        _ => format!("{} {version}", library.label),
    })
}

/// The diagnosis for a library that the loader does not find, with its folder if the machine has it.
pub fn not_found(machine: Option<&Machine>, name: &str) -> Diagnosis {
    if matches!(name, "libcuda.so.1" | "libcuda.so" | "libnvidia-ml.so.1") {
        return Diagnosis::new(Cause::DriverMissing);
    }
    let folder = machine.and_then(|machine| {
        let holds = |shelf: &Shelf| machine.host.is_file(shelf.folder.join(name)) && !shelf.folder.ends_with("stubs");
        Shelf::all(machine).into_iter().find(holds).map(|shelf| shelf.folder)
    });
    let lost =
        Diagnosis::new(Cause::LoaderLibraryNotFound).fact(Fact::Library, name).maybe(Fact::Product, product_with(name));
    let own = library_name(name.as_ref()).unwrap_or_default();
    let is_one_of = |prefixes: &[&str]| prefixes.iter().any(|prefix| own.starts_with(prefix));
    let lost = match () {
        () if folder.is_some() => lost.tag(Tag::Installed),
        () if is_one_of(&["c10", "torch"]) => lost.advising("of-pytorch"),
        () if is_one_of(&["nvdla", "nvmedia", "nvrm", "nvbuf"]) => lost.advising("of-l4t"),
        () => lost,
    };
    lost.because_all(folder.as_ref().map(|folder| format!("it is in {folder}, where the loader does not look")))
        .maybe(Fact::Folder, folder)
}

fn absent_libraries(machine: &Machine, image: &Image, verdict: &mut Verdict) {
    let beside = image.objects[0].path.with_file_name("");
    let absent = image.libraries.iter().filter(|library| library.path.is_none()).map(|library| {
        let mut lost = not_found(Some(machine), &library.name);
        if lost.get(Fact::Folder).is_none() && machine.host.is_file(beside.join(&library.name)) {
            lost = lost.maybe(Fact::Folder, machine.host.resolve(beside.join("."))).tag(Tag::Installed);
        }
        let needer = image.objects[1..].iter().find(|object| object.path == library.needed_by);
        if let Some(name) = needer.and_then(|needer| library_name(&needer.path)) {
            let why = format!("an rpath must be lib{name}'s own: a program's RUNPATH does not serve its libraries");
            lost = lost.fact(Fact::BuildTarget, name).because(why);
        }
        (
            library,
            lost.because(format!("{} needs {}", library.needed_by, library.name)).because_all(&library.passed_over),
        )
    });
    let by_folder = absent.into_group_map_by(|(_, lost)| (lost.cause, lost.get(Fact::Folder).map(String::from)));
    for (_, group) in by_folder.into_iter().sorted_by_key(|(key, _)| key.clone()) {
        let names = some_of(group.iter().map(|(library, _)| &library.name), 3);
        let evidence = group[1..].iter().flat_map(|(_, lost)| &lost.evidence);
        verdict.raise(group[0].1.clone().fact(Fact::Library, names).because_all(evidence));
    }
    if let Some(library) = image.unpromised().next() {
        let lost = Diagnosis::new(Cause::LoaderLibraryNotFound).warning().fact(Fact::Library, &library.name);
        let lost = lost.maybe(Fact::Folder, library.path.as_deref().and_then(Path::parent)).tag(Tag::Installed);
        verdict.raise(lost.because("only a Python package has it, so something must load it before this file"));
    } else if image.is_whole() {
        verdict.pass(format!("The loader finds what it needs ({})", count(image.libraries.len(), "file")), [""; 0]);
    }
}

fn stubs(machine: &Machine, image: &Image, verdict: &mut Verdict) {
    // The runtime opens the driver by itself, with the program's own search path.
    let opened = image.uses_runtime().then(|| image.search(machine, 0, "libcuda.so.1").0).flatten();
    let linked = image.libraries.iter().filter_map(|library| Some((library.path.clone()?, library.through.clone()?)));
    let mut all = linked.chain(opened.map(|found| (found.path, found.through.to_owned())));
    if let Some((path, through)) = all.find(|(path, _)| is_stub(&machine.host, path)) {
        let stub = Diagnosis::new(Cause::StubLoaded).maybe(Fact::Folder, path.parent()).fact(Fact::File, &path);
        verdict.raise(stub.because(format!("it is found through {through}")).fact(Fact::Other, through));
    }
}

pub fn two_runtimes(image: &Image) -> Option<Diagnosis> {
    let runtimes = image.libraries.iter().filter(|library| library.name.starts_with("libcudart.so"));
    let runtimes: Vec<String> =
        runtimes.map(|library| format!("{} needs {}", library.needed_by, library.name)).collect();
    let mixed = Diagnosis::new(Cause::ToolkitMixed).warning().fact(Fact::File, &image.objects[0].path);
    let risk = "calls may bind to either, and each keeps its own kernels and errors";
    (runtimes.len() > 1).then(|| mixed.because_all(runtimes).because(risk))
}

fn driver(machine: &Machine, image: &Image, verdict: &mut Verdict) {
    let runtimes = image.libraries.iter().filter(|library| library.name.starts_with("libcudart.so"));
    let by_name = runtimes.filter_map(|library| Version::of_library(&library.name)).max();
    let Some(wanted) = by_name.or_else(|| gpu::toolkit_of(machine, &image.objects[0].path)) else { return };
    let driver = machine.driver();
    if let Some(served) =
        driver.cuda.as_ref().filter(|served| served.major() < wanted.major() && machine.hints.gpu.is_none())
    {
        let too_old = Diagnosis::new(Cause::DriverTooOld).fact(Fact::Found, served).fact(Fact::Wanted, &wanted);
        let why = format!("{} uses the runtime of CUDA {wanted}", image.objects[0].path);
        verdict.raise(too_old.because(why).error_if(!driver.cuda_is_guess));
    }
}
