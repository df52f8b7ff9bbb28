//! Who owns a library or a header, and where to get it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::catalogue;
use crate::base::{Version, asset};
use crate::observe::python::table;
use crate::observe::search::linker::library_name;

#[derive(Deserialize)]
struct Table {
    owners: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Owner {
    pub label: String,
    pub package: Option<String>,
    runtime: Option<String>,
    pub source: Option<String>,
    /// It comes with a Jetson's system, and a container gets it from there.
    pub is_of_l4t: bool,
    #[serde(skip)]
    pub is_of_toolkit: bool,
    names: Vec<String>,
    releases: BTreeMap<u32, Releases>,
}

/// Those that have one soname.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Releases {
    pub of: String,
    /// The first and the last series of L4T that comes with them.
    pub l4t: Option<(u32, u32)>,
    pub jetpack: Option<String>,
}

/// `name` is a header, a library's file, a library as after -l, a package of CMake's or a program.
pub(crate) fn of(name: &str) -> Option<Owner> {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    let stem = library_name(file_name.as_ref()).unwrap_or(name);
    listed(stem).or_else(|| in_catalogue(stem))
}

/// By its whole name, or else by a header's directory.
fn listed(name: &str) -> Option<Owner> {
    let name = name.to_lowercase();
    let find = |name: &str| {
        let matches = |it: &String| glob::Pattern::new(it).is_ok_and(|it| it.matches(name));
        let mut all = asset!(Table, "owners.toml").owners.iter();
        all.find(|owner| owner.names.iter().any(matches)).cloned()
    };
    find(&name).or_else(|| find(name.split_once('/')?.0))
}

fn in_catalogue(name: &str) -> Option<Owner> {
    // Some libraries come in parts, such as libnvrtc-builtins and libnppial.
    let whole = if name.starts_with("npp") {
        "nppc"
    } else {
        name.split(['_', '-']).next()?
    };
    let library = catalogue::library_with_header(name)
        .or_else(|| catalogue::library_named(name))
        .or_else(|| catalogue::library_named(whole))?;
    let is_of_toolkit = !library.ships_separately && library.name != "cusparseLt";
    Some(Owner {
        label: library.label.clone(),
        package: library.package.clone(),
        is_of_toolkit,
        ..Owner::default()
    })
}

impl Owner {
    /// apt's package for a program that only loads it.
    pub(crate) fn runtime_package(&self, soname: &str) -> Option<String> {
        let number = Version::of_library(soname).map(|it| it.major().to_string());
        Some(
            self.runtime
                .as_ref()?
                .replace("{number}", &number.unwrap_or_default()),
        )
    }

    pub(crate) fn releases_with(&self, soname: &str) -> Option<Releases> {
        if let Some(cuda) = self.cuda_with(soname) {
            return Some(of_cuda(&cuda));
        }
        self.releases
            .get(&Version::of_library(soname)?.major())
            .cloned()
    }

    /// The release of CUDA that has a soname; only its major version, where all of those have it.
    pub(crate) fn cuda_with(&self, soname: &str) -> Option<Version> {
        let number = Version::of_library(soname).filter(|_| self.is_of_toolkit)?;
        let name = table::library_name(soname);
        let by_table = table::library(name).and_then(|library| library.cuda_with(soname));
        // cuFFT 10 came with CUDA 10.1, and stayed through CUDA 11.
        let by_table = by_table.filter(|_| soname != "libcufft.so.10");
        let follows_cuda = matches!(
            name,
            "cudart" | "cublas" | "cublasLt" | "nvrtc" | "nvjpeg" | "cupti"
        ) || name.starts_with("npp")
            || (matches!(name, "cusparse" | "cusolver") && number.major() == 10)
            || soname == "libcusparse.so.11";
        match by_table {
            Some(major) => Version::leading(&major.to_string()),
            None if number.precision() > 1 => Some(number.release()),
            None => follows_cuda.then_some(number),
        }
    }
}

fn of_cuda(cuda: &Version) -> Releases {
    let (l4t, jetpack) = match cuda.major() {
        8 | 9 => (Some((24, 28)), "3"),
        10 => (Some((31, 32)), "4"),
        11 => (Some((34, 35)), "5"),
        12 => (Some((36, 36)), "6"),
        13 => (Some((38, 39)), "7"),
        _ => (None, ""),
    };
    Releases {
        of: format!("CUDA {cuda}"),
        l4t,
        jetpack: l4t.map(|_| jetpack.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_a_library_and_a_package_lead_to_their_owner() {
        for (name, label) in [
            ("NvInfer.h", "TensorRT"),
            ("/usr/lib/libcudnn_ops.so.9", "cuDNN"),
            ("libnvrtc-builtins.so.11.8", "NVRTC"),
            ("opencv2/cudaarithm.hpp", "OpenCV's CUDA modules"),
            ("boost/any.hpp", "Boost"),
            ("cublas_v2.h", "cuBLAS"),
        ] {
            assert_eq!(of(name).unwrap().label, label);
        }
        assert!(of("solver.h").is_none());
    }

    #[test]
    fn a_soname_tells_its_releases() {
        let releases = |name| of(name).unwrap().releases_with(name).map(|it| it.of);
        assert_eq!(releases("libcudart.so.11.0").unwrap(), "CUDA 11");
        assert_eq!(releases("libcufft.so.11").unwrap(), "CUDA 12");
        assert_eq!(releases("libcublas.so.9.0").unwrap(), "CUDA 9.0");
        assert_eq!(releases("libnvinfer.so.8").unwrap(), "TensorRT 8");
        assert_eq!(releases("libcurand.so.10"), None);
    }
}
