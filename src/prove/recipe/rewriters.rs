//! What a text at fault should read instead, wherever it stands.

use regex::Regex;

use super::target_numbers::{self, TargetNumbers};
use crate::base::{Target, regex};
use crate::diagnose::project::sources::standard_in;
use crate::diagnose::project::toolkit_paths::ToolkitPaths;

/// From what leads up to a text in its statement, such as `ARCH=`, and the text, to the new text.
pub(super) type Rewriter<'a> = Box<dyn Fn(&str, &str) -> String + 'a>;

/// `evidence` holds the build's commands and messages.
pub(super) fn toolkit<'a>(paths: ToolkitPaths<'a>, evidence: &'a str) -> Rewriter<'a> {
    Box::new(move |before, text| paths.rewrite(before, text, evidence))
}

/// Each target that `is_old`, where the text shows that a number is a target.
pub(super) fn targets<'a>(
    numbers: &'a TargetNumbers,
    is_old: impl Fn(Target) -> bool + 'a,
    new: Target,
) -> Rewriter<'a> {
    Box::new(move |before, text| numbers.replace_where(before, text, &is_old, new))
}

/// Each name of an architecture that `is_old`, such as `Kepler`.
pub(super) fn families<'a>(is_old: impl Fn(Target) -> bool + 'a, new: Target) -> Rewriter<'a> {
    Box::new(move |before, text| target_numbers::replace_families(before, text, &is_old, new))
}

/// The two variables that hold a target's major and minor number.
pub(super) fn halves(numbers: &TargetNumbers, new: Target) -> Rewriter<'_> {
    Box::new(move |before, text| numbers.replace_half(before, text, new))
}

/// A value that is nothing but numbers, whatever its name. Only a trial tells whether they are targets.
pub(super) fn plain_numbers<'a>(is_old: impl Fn(Target) -> bool + 'a, new: Target) -> Rewriter<'a> {
    let only_numbers = regex!(
        r#"(?:=|\(\s*\w+\s|:\s)[\s"'(\[]*(?:[0-9.]+[af]?[\s;,"']*)+[\s"')\];,]*(?:CACHE .*|#.*)?$"#
    );
    Box::new(
        move |before, text| match only_numbers.is_match(&format!("{before}{text}")) {
            true => target_numbers::replace_numbers(text, |_, target| is_old(target), new),
            false => text.into(),
        },
    )
}

/// The words by which a build asks the GPU for its target, or takes every one that it knows.
pub(super) fn detection<'a>(new: Target) -> Rewriter<'a> {
    Box::new(move |before, text| {
        let statement = format!("{before}{text}");
        if !regex!(r"(?i)arch|gencode").is_match(&statement) || statement.contains("-march") {
            return text.into();
        }
        let text = regex!(r"(-arch|--gpu-architecture)([= ])native\b")
            .replace_all(text, format!("${{1}}${{2}}{new}"));
        let text = regex!(r"\bnative\b").replace_all(&text, new.number());
        // FindCUDA's own words.
        regex!(r"\b(?:Auto|Common|All)\b")
            .replace_all(&text, target_numbers::dotted(new))
            .into_owned()
    })
}

/// The last part of a path, be that written out or joined in Python.
pub(super) fn directory_name<'a>(old: &str, new: &str) -> Rewriter<'a> {
    let old = regex::escape(old);
    let pattern = Regex::new(&format!(
        r#"(/|/ ?["']){old}($|[^\w.+-])|(, ?["']){old}(["']\))"#
    ));
    let new = format!("${{1}}${{3}}{new}${{2}}${{4}}");
    Box::new(move |_, text| {
        pattern.as_ref().map_or(text.into(), |pattern| {
            pattern.replace_all(text, &new).into_owned()
        })
    })
}

/// A flag or a program. An empty `new` removes it.
pub(super) fn word<'a>(old: &str, new: &str) -> Rewriter<'a> {
    let pattern = Regex::new(&format!(
        r"(^|[^\w+./-]){}($|[^\w.+-])",
        regex::escape(old).replace(' ', "[ =]+")
    ));
    let new = new.to_owned();
    Box::new(move |_, text| {
        let with_new = |found: &regex::Captures| match (&found[1], new.as_str()) {
            (" ", "") => found[2].to_owned(),
            (start, new) => format!("{start}{new}{}", &found[2]),
        };
        pattern.as_ref().map_or(text.into(), |pattern| {
            pattern.replace_all(text, with_new).into_owned()
        })
    })
}

/// A program whose name is put together from a text and variables, such as `g++$(SUFFIX)` for g++-5.
pub(super) fn assembled_word<'a>(old: &'a str, new: &'a str) -> Rewriter<'a> {
    let assembled = regex!(r"(^|[\s=])([\w/.+-]{3,})(?:\$[({]\w+[)}])+($|\s)");
    Box::new(move |_, text| {
        let with_new = |found: &regex::Captures| match old.starts_with(&found[2]) {
            true => format!("{}{new}{}", &found[1], &found[3]),
            false => found[0].to_owned(),
        };
        assembled.replace_all(text, with_new).into_owned()
    })
}

/// Every older C++ standard, in the spellings of compilers and of CMake.
pub(super) fn standard<'a>(needed: u32) -> Rewriter<'a> {
    let spelling =
        regex!(r"(std[= ]+'?(?:c|gnu)\+\+|(?:CUDA|CXX)_STANDARD[ =]+|(?:cuda|cxx)_std_)(\w\w)\b");
    Box::new(move |_, text| {
        let raised = |found: &regex::Captures| match standard_in(&format!("c++{}", &found[2])) {
            Some(old) if old < needed => format!("{}{needed}", &found[1]),
            _ => found[0].to_owned(),
        };
        spelling.replace_all(text, raised).into_owned()
    })
}

/// Adds a flag to each line that calls nvcc.
pub(super) fn nvcc_flag<'a>(flag: &str) -> Rewriter<'a> {
    let call = regex!(r#"^\s*[@-]?(?:\S*/)?(?:nvcc|"?\$[({]?\w*NVCC[)}]?"?)\s"#);
    let flag = flag.to_owned();
    Box::new(move |before, text| match call.find(text) {
        Some(program) if before.is_empty() && !text.contains(&flag) => {
            format!("{}{flag} {}", program.as_str(), &text[program.end()..])
        }
        _ => text.into(),
    })
}

/// Adds a flag to each line on which the host's compiler compiles.
pub(super) fn host_flag<'a>(flag: &str) -> Rewriter<'a> {
    // `install -c` and `sh -c` have the same option, so the line must name a compiler before it.
    let call = regex!(concat!(
        r#"(?:^|[\s@"/-])(?:(?:[gc]\+\+|g?cc|clang(?:\+\+)?|mpi(?:cc|cxx|c\+\+))(?:-[\d.]+)?"#,
        r#"|\$[({]?(?i:\w*(?:CC|CXX|CPP|GPP|COMPILE\w*))(?:\.\w+)?[)}]?)"?(?:\s[^;&|]*?)?( -c )"#
    ));
    let flag = flag.to_owned();
    Box::new(move |before, text| {
        let is_nvcc = regex!("(?i)nvcc").is_match(&format!("{before}{text}"));
        match call.captures(text).and_then(|found| found.get(1)) {
            Some(option) if !is_nvcc => format!(
                "{} {flag}{}",
                &text[..option.start()],
                &text[option.start()..]
            ),
            _ => text.into(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Capability;

    #[test]
    fn a_word_is_replaced_only_where_it_is_whole() {
        assert_eq!(
            word("g++-7", "g++")("", "-ccbin g++-7 g++-7.5"),
            "-ccbin g++ g++-7.5"
        );
        assert_eq!(
            word("-lnppi", "")("", "LIBS = -lnppi -lnppig"),
            "LIBS = -lnppig"
        );
    }

    #[test]
    fn a_directory_is_renamed_only_in_paths() {
        let renamed =
            directory_name("lib64", "lib")("", "$TOP/lib64 {'lib64': join(top, 'lib64')}");
        assert_eq!(renamed, "$TOP/lib {'lib64': join(top, 'lib')}");
    }

    #[test]
    fn a_host_flag_goes_only_to_a_compiler() {
        let rewriter = host_flag("-fPIC");
        for line in [
            "\t$(CXX) -O2 -c a.cpp",
            "\t@g++-12 -c a.cpp",
            "cd src && /usr/bin/gcc -c a.c",
            "\t$(COMPILE.c) -c a.c",
        ] {
            assert_eq!(rewriter("", line), line.replace(" -c ", " -fPIC -c "));
        }
        for line in [
            "\tinstall -c app bin",
            "\tgcc a.o && sh -c true",
            "\t$(NVCC) -c a.cu",
        ] {
            assert_eq!(rewriter("", line), line);
        }
    }

    #[test]
    fn an_assembled_name_is_replaced_only_if_it_starts_like_the_old_one() {
        let rewriter = assembled_word("/usr/bin/g++-5", "g++");
        assert_eq!(rewriter("", "CXX := /usr/bin/g++$(SUFFIX)"), "CXX := g++");
        assert_eq!(rewriter("", "OUT := app$(SUFFIX)"), "OUT := app$(SUFFIX)");
    }

    #[test]
    fn only_older_standards_are_raised() {
        let raised = standard(17)("", "-std=gnu++0x --std c++20 CUDA_STANDARD 14");
        assert_eq!(raised, "-std=gnu++17 --std c++20 CUDA_STANDARD 17");
    }

    #[test]
    fn the_cpus_native_is_no_gpu_target() {
        let rewriter = detection(Capability(90).target());
        assert_eq!(rewriter("", "-march=native"), "-march=native");
        assert_eq!(rewriter("", "-arch=native"), "-arch=sm_90");
        assert_eq!(rewriter("CUDA_ARCHITECTURES=", "Auto"), "9.0");
    }

    #[test]
    fn plain_numbers_keep_their_spelling() {
        let rewriter = plain_numbers(
            |old| old.capability < Capability(60),
            Capability(86).target(),
        );
        assert_eq!(rewriter("CARDS=", "3.5;5.2"), "8.6");
        assert_eq!(
            rewriter("", "FLAGS = -O2 -maxrregcount 35"),
            "FLAGS = -O2 -maxrregcount 35"
        );
    }
}
