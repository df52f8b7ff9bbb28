//! The user's build system, and its names for things.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BuildSystem {
    Simulink,
    GpuCoder,
    Mex,
    /// CMake with the old FindCUDA module.
    Findcuda,
    Cmake,
    Qmake,
    Meson,
    Setuptools,
    Cargo,
    Make,
}

impl BuildSystem {
    /// Where its user makes an edit.
    pub(crate) fn place(self) -> &'static str {
        match self {
            Self::Simulink => "Simulink",
            Self::GpuCoder => "GPU Coder",
            Self::Mex => "MATLAB",
            Self::Findcuda | Self::Cmake => "CMakeLists.txt",
            Self::Qmake => "the .pro file",
            Self::Meson => "meson.build",
            Self::Setuptools => "setup.py",
            Self::Cargo => "build.rs",
            Self::Make => "the Makefile",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Build {
    /// The one that the user edits first, then those that it drives.
    pub systems: Vec<BuildSystem>,
    /// The name that the build gives to what failed.
    pub target: Option<String>,
    /// The make variable that holds nvcc's flags.
    pub nvcc_variable: Option<String>,
    /// The make variable that holds a link's libraries.
    pub libraries_variable: Option<String>,
    /// CMake refuses to link one target both with and without PRIVATE and its kin.
    pub links_without_keyword: bool,
}

impl Build {
    /// Such a makefile is written anew for each build, so only a setting in MATLAB lasts.
    pub(crate) fn is_generated_by_matlab(&self) -> bool {
        matches!(
            self.systems.first(),
            Some(BuildSystem::GpuCoder | BuildSystem::Simulink)
        )
    }

    pub(crate) fn with(system: BuildSystem) -> Self {
        Self {
            systems: vec![system],
            ..Self::default()
        }
    }
}
