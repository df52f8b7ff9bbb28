//! Something to install, and the command that installs it on the reader's system.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::context::{Board, Context, Distribution, PackageManager};
use crate::base::text::{quote, shell_line};
use crate::base::{Version, asset};
use crate::observe::inventory::Layout;
use crate::observe::provider::catalogue::Library;
use crate::observe::provider::owners::Owner;

/// NVIDIA's packages have had today's names since this release.
const FIRST_WITH_TODAYS_NAMES: u32 = 11;
/// Fedora and Red Hat have no packages for a gcc that is older than these.
const FIRST_GCC_KEPT_BY_FEDORA: u32 = 13;
const FIRST_GCC_TOOLSET: u32 = 9;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Package {
    /// A complete toolkit, of any release that suits.
    Toolkit,
    /// The system's default C++ compiler.
    Compiler,
    /// An older g++, beside the default one.
    #[serde(skip)]
    CompilerVersion(Version),
    /// `name` is its key in assets/packages.toml, or words for what no package manager has.
    #[serde(skip)]
    Named { label: String, name: String },
    /// A Jetson's upgrade package for a newer CUDA.
    #[serde(skip)]
    Upgrade { name: String },
}

#[derive(Deserialize)]
struct Tables {
    toolkit_parts: BTreeMap<String, String>,
    others: BTreeMap<String, OtherNames>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OtherNames {
    dnf: Option<String>,
    pacman: Option<String>,
    conda: Option<String>,
    pip: Option<String>,
}

fn tables() -> &'static Tables {
    asset!(Tables, "packages.toml")
}

/// The package manager to ask, and the names to give it.
type Request = (PackageManager, Vec<String>);

impl Package {
    pub(crate) fn of(library: &Library) -> Option<Self> {
        Some(Self::Named {
            label: library.label.clone(),
            name: library.package.clone()?,
        })
    }

    pub(crate) fn of_owner(owner: &Owner) -> Option<Self> {
        Some(Self::Named {
            label: owner.label.clone(),
            name: owner.package.clone().or(owner
                .source
                .as_ref()
                .map(|it| format!("it comes with {it}")))?,
        })
    }

    /// What it is, for a sentence.
    pub(crate) fn label(&self, context: &Context) -> String {
        match self {
            Self::Toolkit => "a CUDA toolkit".into(),
            Self::Compiler => "g++".into(),
            Self::CompilerVersion(version) => format!("gcc {version} with its g++-{version}"),
            Self::Upgrade { name } => format!("the upgrade package {name}"),
            Self::Named { label, .. } if self.command(context).is_some() => label.clone(),
            Self::Named { label, name } => format!("{label} ({})", with_major(name, context)),
        }
    }

    /// Nothing where the system is unknown, or has no such package.
    pub(crate) fn command(&self, context: &Context) -> Option<String> {
        let (manager, names) = match self {
            Self::Toolkit => toolkit(context)?,
            Self::Compiler => other("g++", context)?,
            Self::CompilerVersion(version) => compiler(version, context)?,
            Self::Upgrade { name } if is_jetson(context) => {
                (PackageManager::Apt, vec![name.clone()])
            }
            Self::Upgrade { .. } => return None,
            Self::Named { name, .. } if tables().toolkit_parts.contains_key(name) => {
                toolkit_part(name, context)?
            }
            Self::Named { name, .. } => other(name, context)?,
        };
        Some(format!(
            "{} {}",
            installer(manager, context),
            shell_line(names)
        ))
    }
}

fn is_jetson(context: &Context) -> bool {
    context.board.get() == Some(&Board::Jetson)
}

/// Whether NVIDIA's packages come with the system image, and from no repository.
fn has_fixed_image(context: &Context) -> bool {
    matches!(context.board.get(), Some(Board::Drive | Board::Yocto))
}

fn installer(manager: PackageManager, context: &Context) -> String {
    let sudo = context.sudo();
    match manager {
        PackageManager::Apt => format!("{sudo}apt install"),
        PackageManager::Dnf => format!("{sudo}dnf install"),
        PackageManager::Pacman => format!("{sudo}pacman -S"),
        PackageManager::Pip => "python3 -m pip install".into(),
        PackageManager::Conda => match context.toolkit.get() {
            Some(toolkit) => format!(
                "conda install -p {} -c conda-forge",
                quote(toolkit.path.as_str())
            ),
            None => "conda install -c conda-forge".into(),
        },
    }
}

/// The manager that the toolkit in use came from, and so its other parts must.
fn toolkits_manager(context: &Context) -> Option<PackageManager> {
    match context.toolkit.get().map(|toolkit| toolkit.layout) {
        Some(Layout::Conda) => Some(PackageManager::Conda),
        Some(Layout::Pip) => Some(PackageManager::Pip),
        _ if has_fixed_image(context) => None,
        _ => context.package_manager.get().copied(),
    }
}

fn with_major(name: &str, context: &Context) -> String {
    match context.cuda.get() {
        Some(release) => name.replace("{major}", &release.major().to_string()),
        None => name.replace("{major}", "<major>"),
    }
}

fn toolkit(context: &Context) -> Option<Request> {
    if has_fixed_image(context) {
        return None;
    }
    let manager = *context.package_manager.get()?;
    // A PC's apt and dnf have it only once NVIDIA's repository is added, and then in a release that the driver may lack.
    let name = match manager {
        PackageManager::Apt if is_jetson(context) => "nvidia-jetpack",
        PackageManager::Pacman => "cuda",
        _ => return None,
    };
    Some((manager, vec![name.into()]))
}

fn compiler(version: &Version, context: &Context) -> Option<Request> {
    let (manager, name) = match context.distribution.get() {
        Some(Distribution::Fedora) if version.major() >= FIRST_GCC_KEPT_BY_FEDORA => {
            (PackageManager::Dnf, format!("gcc{version}-c++"))
        }
        Some(Distribution::RedHat) if version.major() >= FIRST_GCC_TOOLSET => (
            PackageManager::Dnf,
            format!("gcc-toolset-{version}-gcc-c++"),
        ),
        _ if context.package_manager.get() == Some(&PackageManager::Apt) => {
            (PackageManager::Apt, format!("g++-{version}"))
        }
        _ => return None,
    };
    Some((manager, vec![name]))
}

fn toolkit_part(name: &str, context: &Context) -> Option<Request> {
    let manager = toolkits_manager(context)?;
    let is_debians = context
        .toolkit
        .get()
        .is_some_and(|toolkit| toolkit.layout == Layout::Debian);
    if is_debians {
        return Some((PackageManager::Apt, vec!["nvidia-cuda-toolkit".into()]));
    }
    if manager == PackageManager::Pacman {
        return Some((manager, vec!["cuda".into()]));
    }
    let release = context.cuda.get()?;
    let suffix = format!("{}-{}", release.major(), release.minor());
    let names = match manager {
        PackageManager::Conda => vec![name.into(), format!("cuda-version={release}")],
        PackageManager::Pip => {
            let extra = tables()
                .toolkit_parts
                .get(name)
                .filter(|extra| !extra.is_empty())?;
            vec![format!("cuda-toolkit[{extra}]=={release}.*")]
        }
        _ if release.major() < FIRST_WITH_TODAYS_NAMES => vec![format!("cuda-toolkit-{suffix}")],
        // dnf's name for it is unconfirmed.
        PackageManager::Dnf if name == "cuda-cupti-dev" => return None,
        PackageManager::Dnf => vec![format!("{}-{suffix}", name.replace("-dev", "-devel"))],
        PackageManager::Apt | PackageManager::Pacman => vec![format!("{name}-{suffix}")],
    };
    Some((manager, names))
}

fn other(name: &str, context: &Context) -> Option<Request> {
    let names = tables().others.get(name)?;
    let is_for_jetsons = name.starts_with("nvidia-l4t");
    let lacks_major = name.contains("{major}") && context.cuda.get().is_none();
    if lacks_major || (is_for_jetsons && !is_jetson(context)) {
        return None;
    }
    let spelled_by = |manager| {
        let spelling = match manager {
            PackageManager::Apt => Some(name),
            PackageManager::Dnf => names.dnf.as_deref(),
            PackageManager::Pacman => names.pacman.as_deref(),
            PackageManager::Conda => names.conda.as_deref(),
            PackageManager::Pip => names.pip.as_deref(),
        };
        Some((manager, vec![with_major(spelling?, context)]))
    };
    // NVIDIA's libraries belong beside the toolkit. The rest only the system has.
    toolkits_manager(context)
        .and_then(spelled_by)
        .or_else(|| spelled_by(*context.package_manager.get()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::context::Source;
    use crate::observe::inventory::Toolkit;
    use crate::observe::provider::catalogue;

    fn system(manager: PackageManager, layout: Layout) -> Context {
        let mut context = Context::default();
        context.package_manager.learn(manager, Source::Observation);
        context.observe_toolkit(&Toolkit {
            path: "/kit".into(),
            version: Some(Version::new(13, 0)),
            layout,
            ..Toolkit::default()
        });
        context
    }

    fn command(library: &str, context: &Context) -> Option<String> {
        Package::of(catalogue::library_named(library).unwrap())
            .unwrap()
            .command(context)
    }

    #[test]
    fn a_part_comes_from_where_the_toolkit_came_from() {
        use PackageManager::{Apt, Dnf, Pacman};
        let cases = [
            (Apt, Layout::Nvidia, "sudo apt install libcublas-dev-13-0"),
            (Apt, Layout::Debian, "sudo apt install nvidia-cuda-toolkit"),
            (Dnf, Layout::Nvidia, "sudo dnf install libcublas-devel-13-0"),
            (Pacman, Layout::Nvidia, "sudo pacman -S cuda"),
            (
                Apt,
                Layout::Conda,
                "conda install -p /kit -c conda-forge libcublas-dev cuda-version=13.0",
            ),
            (
                Apt,
                Layout::Pip,
                "python3 -m pip install 'cuda-toolkit[cublas]==13.0.*'",
            ),
        ];
        for (manager, layout, expected) in cases {
            assert_eq!(
                command("cublas", &system(manager, layout)).unwrap(),
                expected
            );
        }
    }

    #[test]
    fn a_library_apart_follows_the_major_version_and_a_system_one_the_system() {
        let pc = system(PackageManager::Apt, Layout::Nvidia);
        assert_eq!(
            command("cudnn", &pc).unwrap(),
            "sudo apt install libcudnn9-dev-cuda-13"
        );
        let conda = system(PackageManager::Dnf, Layout::Conda);
        assert_eq!(command("z", &conda).unwrap(), "sudo dnf install zlib-devel");
    }

    #[test]
    fn only_a_jetson_is_given_jetpacks_packages() {
        for (board, expected) in [
            (Board::Jetson, Some("sudo apt install nvidia-jetpack")),
            (Board::Drive, None),
            (Board::Yocto, None),
        ] {
            let mut context = system(PackageManager::Apt, Layout::Nvidia);
            context.board.learn(board, Source::Observation);
            assert_eq!(Package::Toolkit.command(&context).as_deref(), expected);
        }
    }

    #[test]
    fn an_unknown_system_gets_no_command() {
        assert_eq!(command("cublas", &Context::default()), None);
    }
}
