//! Root file systems of machines that are not here.

use super::{Report, Sandbox};

pub(crate) struct Mock {
    pub sandbox: Sandbox,
    libraries: String,
    packages: String,
}

impl Mock {
    pub(crate) fn linux(cpu: &str, gcc: &str, glibc: &str) -> Self {
        let mock = Self {
            sandbox: Sandbox::new(),
            libraries: format!("usr/lib/{cpu}-linux-gnu"),
            packages: String::new(),
        };
        let major = gcc.split('.').next().unwrap();
        mock.sandbox
            .write_program(&format!("root/usr/bin/g++-{major}"), "exit 9");
        let libraries = mock.libraries.clone();
        mock.file("etc/os-release", "PRETTY_NAME=\"Ubuntu\"\n")
            .file(&format!("{libraries}/libc.so.6"), "libc")
            .link("usr/bin/g++", &format!("g++-{major}"))
            .package(&format!("g++-{major}"), gcc)
            .package("libc6", glibc)
    }

    pub(crate) fn pc(driver: &str, gpu: &str) -> Self {
        Self::linux("x86_64", "11.4.0", "2.35")
            .file(
                "proc/driver/nvidia/version",
                &format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue\n"),
            )
            .file(
                "proc/driver/nvidia/gpus/0000:01:00.0/information",
                &format!("Model: \t\t {gpu}\n"),
            )
            .driver_library(driver)
    }

    /// `compatible` has spaces where the device tree has NULs.
    pub(crate) fn tegra(model: &str, compatible: &str, gcc: &str) -> Self {
        Self::linux("aarch64", gcc, "2.31")
            .file("sys/firmware/devicetree/base/model", &format!("{model}\0"))
            .file(
                "sys/firmware/devicetree/base/compatible",
                &format!("{compatible} ").replace(' ', "\0"),
            )
            .link("proc/device-tree", "/sys/firmware/devicetree/base")
            .file("usr/lib/aarch64-linux-gnu/tegra/libcuda.so.1", "driver")
    }

    pub(crate) fn l4t(self, release: &str) -> Self {
        let (major, rest) = release.split_once('.').unwrap();
        self.file(
            "etc/nv_tegra_release",
            &format!(
                "# R{major} (release), REVISION: {rest}, GCID: 1, BOARD: generic, EABI: aarch64\n"
            ),
        )
    }

    pub(crate) fn orin() -> Self {
        let compatible = "nvidia,p3737-0000+p3701-0005 nvidia,p3701-0005 nvidia,tegra234";
        Self::tegra("NVIDIA Jetson AGX Orin Developer Kit", compatible, "11.4.0")
            .l4t("36.4.3")
            .toolkit("12.6.68", 13)
    }

    pub(crate) fn tx2() -> Self {
        Self::tegra("quill", "nvidia,quill nvidia,tegra186", "5.4.0")
            .l4t("28.2.0")
            .toolkit("9.0.252", 6)
    }

    pub(crate) fn file(self, path: &str, content: &str) -> Self {
        self.sandbox.write(&format!("root/{path}"), content);
        self
    }

    pub(crate) fn link(self, path: &str, target: &str) -> Self {
        let path = self.sandbox.path(&format!("root/{path}"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = std::fs::remove_file(&path);
        std::os::unix::fs::symlink(target, path).unwrap();
        self
    }

    pub(crate) fn package(mut self, name: &str, version: &str) -> Self {
        self.packages +=
            &format!("Package: {name}\nStatus: install ok installed\nVersion: {version}-1\n\n");
        let status = self.packages.clone();
        self.file("var/lib/dpkg/status", &status)
    }

    pub(crate) fn without(self, path: &str) -> Self {
        std::fs::remove_file(self.sandbox.path(&format!("root/{path}"))).unwrap();
        self
    }

    pub(crate) fn open_module(self) -> Self {
        let path = "proc/driver/nvidia/version";
        let banner = self.sandbox.read(&format!("root/{path}"));
        self.file(path, &banner.replace("x86_64 Kernel", "Open Kernel"))
    }

    pub(crate) fn driver_library(self, version: &str) -> Self {
        let folder = self.libraries.clone();
        self.file(&format!("{folder}/libcuda.so.{version}"), "driver")
            .link(
                &format!("{folder}/libcuda.so.1"),
                &format!("libcuda.so.{version}"),
            )
    }

    /// The last one added is /usr/local/cuda.
    pub(crate) fn toolkit(self, version: &str, newest_gcc: u32) -> Self {
        let top = format!("usr/local/cuda-{}", version.rsplit_once('.').unwrap().0);
        for tool in [
            "bin/nvcc",
            "bin/ptxas",
            "bin/nvlink",
            "bin/fatbinary",
            "bin/cudafe++",
            "nvvm/bin/cicc",
        ] {
            self.sandbox
                .write_program(&format!("root/{top}/{tool}"), "exit 9");
        }
        self.file(
            &format!("{top}/version.txt"),
            &format!("CUDA Version {version}\n"),
        )
        .file(&format!("{top}/include/cuda_runtime.h"), "")
        .file(
            &format!("{top}/include/crt/host_config.h"),
            &format!("#if __GNUC__ > {newest_gcc}\n#error no\n#endif\n"),
        )
        .file(&format!("{top}/lib64/libcudart.so.{version}"), "runtime")
        .link("usr/local/cuda", &format!("/{top}"))
    }

    pub(crate) fn matlab(self, release: &str) -> Self {
        let top = format!("usr/local/MATLAB/{release}");
        let info = format!(
            "<MathWorks_version_info><version>9.3.0</version><release>{release}</release></MathWorks_version_info>"
        );
        self.file(&format!("{top}/bin/matlab"), "")
            .file(&format!("{top}/VersionInfo.xml"), &info)
            .file(&format!("{top}/toolbox/parallel/gpu/x"), "")
    }

    pub(crate) fn report(&self) -> Report {
        let before = self.sandbox.stamps();
        let report = self.sandbox.report("--root root");
        assert!(!report.claims_proof() && self.sandbox.stamps() == before);
        report
    }
}
