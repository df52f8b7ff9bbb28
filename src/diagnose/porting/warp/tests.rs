use itertools::Itertools;

use crate::base::{Capability, Version};
use crate::diagnose::porting::obstacles;
use crate::diagnose::porting::tests::{found_with, ported, ported_files};
use crate::observe::sources::Sources;

const SUM: &str =
    "__device__ int sum(int v) { for (int o = 16; o; o /= 2) v += __shfl_down(v, o); return v; }\n";

fn kernel(body: &str) -> String {
    format!("__global__ void k(int *p, int n) {{ int i = threadIdx.x, v = p[i]; {body} }}")
}

/// Returns the ported body of a kernel, with `FULL` for the full mask.
fn ported_body(body: &str) -> String {
    let text = ported(&kernel(body)).replace("0xffffffff", "FULL");
    let (_, body) = text.split_once("p[i]; ").unwrap();
    body.strip_suffix(" }").unwrap().to_owned()
}

#[track_caller]
fn assert_whole_warp(text: &str) {
    let new = ported(text);
    assert_ne!(new, text);
    let has_only_full_masks = new.replace("_sync(0xffffffff, ", "(") == text;
    assert!(has_only_full_masks, "{new}");
}

#[track_caller]
fn assert_voted(text: &str) {
    let new = ported(text);
    assert!(new.contains("mask = __ballot_sync("), "{new}");
    assert!(found_with(&new, 13, 87).is_empty(), "{new}");
}

#[track_caller]
fn assert_left(text: &str, why: &str) {
    assert_eq!(ported(text), text);
    let said = found_with(text, 13, 87)[0].left.why.clone().unwrap();
    assert!(said.contains(why), "{text}: {said}");
}

#[test]
fn a_call_that_every_lane_reaches_gets_the_full_mask() {
    for body in [
        "v = __any(__shfl(v, 0));",
        "while (atomicCAS(p, 0, 1)) v++; v = __shfl(v, 0);",
        "for (; i < n; i += blockDim.x) v += p[i]; v = __shfl_down(v, 1);",
        "if (i >= n) return; v = __ballot(v);",
        "if (n > 4 && blockIdx.x < p[n]) v = __ballot(v);",
        "switch (n) { case 1: v = __ballot(v); break; default: if (v) v++; }",
        "while (__any(v > 0)) v -= __shfl(v, 1);",
        "int first = __shfl(v, 0); if (first) v = __all(v);",
        "int j; for (j = i; j < n; j += 32) v++; for (j = 16; j; j /= 2) v += __shfl_xor(v, j);",
        "__shared__ int s; if (!i) s = v; __syncthreads(); if (s) v = __any(v);",
        "for (int j = 0; j < n; j++) { v = __any(v); if (p[i]) continue; v++; }",
    ] {
        assert_whole_warp(&kernel(body));
    }
}

#[test]
fn a_condition_that_depends_on_the_thread_gets_a_vote() {
    for before in [
        "int c = p[i];",
        "int c = atomicAdd(p, 1);",
        "int c = 0; if (i & 1) c = 1;",
        "int c = 0; while (p[c] < i) c++;",
        "int c = 0; for (int j = 0; j < n; j++) { if (p[j] == i) break; c++; }",
        "int c = 0; for (int j = 0; j < n; j++) { if (p[j] == i) continue; c++; }",
        "int c; for (c = 0; c < i; c++) {}",
        "int c = 0; i && c++;",
        "int c = 0; int &r = c; r = i;",
        "int c = 0; int *q = &c; *q = i;",
        "int a[1] = {0}; int *q = a; q[0] = i; int c = a[0];",
        "int c = 0; unknown(c);",
        "int c = 0; asm(\"mov.u32 %0, %laneid;\" : \"=r\"(c));",
        "int c = 0; [&] { c = i; }();",
        "int c = *(volatile int *)p;",
        "atomicAdd(p, 1); int c = *p;",
        "int c = __shfl(v, 0, 16);",
        "Lane lane; int c = lane.id;",
        "int2 t = make_int2(0, 0); t.x = i; int c = t.x;",
        "auto [c, d] = f();",
        "int c = 0, d = 0; for (int j = 0; j < n; j++) { c = d; d = i; }",
        "\n#ifdef A\nint c = i;\n#else\nint c = 0;\n#endif\n",
    ] {
        assert_voted(&kernel(&format!("{before} if (c > 0) v = __any(v);")));
    }
}

#[test]
fn each_kind_of_branch_has_its_vote() {
    for (old, new) in [
        (
            "if (i < n) v = __any(v); else v = __all(v);",
            "unsigned mask = __ballot_sync(FULL, i < n); unsigned mask2 = ~mask; \
             if (i < n) v = __any_sync(mask, v); else v = __all_sync(mask2, v);",
        ),
        (
            "if (p[i]++) { if (i > 3) v = __any(v); }",
            "bool taken = p[i]++; unsigned mask = __ballot_sync(FULL, taken); if (taken) { \
             unsigned mask2 = __ballot_sync(mask, i > 3); if (i > 3) v = __any_sync(mask2, v); }",
        ),
        (
            "if (n) if (i > 3) v = __any(v);",
            "if (n) { unsigned mask = __ballot_sync(FULL, i > 3); if (i > 3) v = __any_sync(mask, v); }",
        ),
        (
            "v = i < n ? __any(v) : 0;",
            "unsigned mask = __ballot_sync(FULL, i < n); v = i < n ? __any_sync(mask, v) : 0;",
        ),
        (
            "v = i < n || __any(v);",
            "unsigned mask = __ballot_sync(FULL, !(i < n)); v = i < n || __any_sync(mask, v);",
        ),
        (
            "for (; i < n; i += 32) v = __any(v);",
            "unsigned mask = FULL; \
             for (; mask = __ballot_sync(mask, i < n), i < n; i += 32) v = __any_sync(mask, v);",
        ),
        (
            "do v = __any(v); while (p[v]);",
            "unsigned mask = FULL; bool taken; do v = __any_sync(mask, v); \
             while (taken = (p[v]), mask = __ballot_sync(mask, taken), taken);",
        ),
        (
            "for (;;) { v += __any(v); if (v > i) break; }",
            "unsigned mask = FULL; for (;;) { v += __any_sync(mask, v); \
             mask = __ballot_sync(mask, !(v > i)); if (v > i) break; }",
        ),
        (
            "while (n--) { if (v > i) continue; v += __any(v); }",
            "while (n--) { unsigned mask = __ballot_sync(FULL, !(v > i)); if (v > i) continue; \
             v += __any_sync(mask, v); }",
        ),
        (
            "int mask = 3; if (i < mask) v = __any(v);",
            "int mask = 3; unsigned lanes = __ballot_sync(FULL, i < mask); \
             if (i < mask) v = __any_sync(lanes, v);",
        ),
    ] {
        assert_eq!(ported_body(old), new);
    }
}

#[test]
fn a_mask_that_cannot_be_shown_is_left_with_its_reason() {
    for (body, why) in [
        ("switch (i) { case 1: v = __any(v); }", "different cases"),
        ("if (i) goto end; v = __any(v); end:;", "goto"),
        ("again: v = __any(v); if (v < i) goto again;", "goto"),
        ("v = p[i] ? __any(v) : 0;", "?:"),
        ("v++, v = v > 3 ? __any(v) : 0;", "?:"),
        ("auto f = [&] { return __any(v); };", "lambda"),
        (
            "if (n) if (int c = p[i]) v++; else v = __any(v);",
            "cannot follow",
        ),
        ("if (int c = p[i]) v = int{1} + __any(v);", "cannot follow"),
        (
            "if (int c = p[i]) do v++; while (__any(v));",
            "cannot follow",
        ),
        ("EACH(j, n) { v = __any(v); }", "cannot follow"),
        (
            "while (n--) { v = __any(v); if (i) { if (v) break; } }",
            "jump",
        ),
        (
            "while (n--) { v = __any(v); if (i) continue; if (n) break; }",
            "jump",
        ),
        ("switch (n) { case 1: if (i) break; v = __any(v); }", "jump"),
        ("if (i) { __syncthreads(); return; } v = __any(v);", "jump"),
        (
            "\n#ifdef A\nif (i)\n#endif\nv = __any(v);",
            "cannot put a vote",
        ),
        (
            "\n#ifdef A\nif (i) {\n#else\nif (n) {\n#endif\nv = __any(v); }",
            "cannot follow",
        ),
        (
            "\n#define WHEN(c) if (c)\nWHEN(i) v = __any(v);",
            "cannot put a vote",
        ),
        (
            "\n#define MAX(a, b) (a > b ? a : b)\nv = MAX(v, __shfl(v, i));",
            "?:",
        ),
    ] {
        assert_left(&kernel(body), why);
    }
}

#[test]
fn a_function_gets_a_mask_only_if_a_caller_needs_one() {
    assert_whole_warp(&format!("{SUM}{}", kernel("if (n) v = sum(v);")));
    let text = format!(
        "__device__ int sum(int);\n{}\n{SUM}",
        kernel("v = sum(v); if (i < n) v = sum(v);")
    );
    let new = ported(&text);
    for part in [
        "int sum(unsigned mask, int);",
        "int sum(unsigned mask, int v) { for (int o = 16; o; o /= 2) v += __shfl_down_sync(mask, v, o);",
        "v = sum(0xffffffff, v);",
        "if (i < n) v = sum(mask, v);",
    ] {
        assert!(new.contains(part), "{new}");
    }
}

#[test]
fn values_follow_calls_in_both_directions() {
    let helper =
        "template <class T> __device__ T f(T v, int c) { if (c > 0) v = __any(v); return v; }\n";
    assert_whole_warp(&format!("{helper}{}", kernel("f<int>(v, n);")));
    assert_voted(&format!("{helper}{}", kernel("f(v, n); f(v, i);")));
    for (function, call) in [
        ("int f() { return threadIdx.x; }", "c = f();"),
        ("int f(int i) { if (i) return 1; return 0; }", "c = f(i);"),
        ("void f(int &c) { c = threadIdx.x; }", "f(c);"),
    ] {
        let body = format!("int c = 0; {call} if (c > 0) v = __any(v);");
        assert_voted(&format!("__device__ {function}\n{}", kernel(&body)));
    }
}

#[test]
fn lanes_that_return_from_a_device_function_are_voted_out() {
    let text = "__device__ int f(int i) { if (i > 3) return 0; return __any(i); }\n";
    let new = ported(&format!("{text}{}", kernel("f(i); v = __all(v);")));
    assert!(
        new.contains("unsigned mask = __ballot_sync(0xffffffff, !(i > 3)); if (i > 3) return 0;")
    );
    assert!(new.contains("__any_sync(mask, i)") && new.contains("__all_sync(0xffffffff, v)"));
}

#[test]
fn methods_are_followed_and_their_fields_may_differ() {
    let class =
        "struct W { int id; __device__ int f(int v) { if (id > 0) v = __any(v); return v; } };\n";
    assert_voted(&format!("{class}{}", kernel("W w; w.f(v);")));
}

#[test]
fn a_function_whose_callers_are_not_all_seen_is_left() {
    let functor = "struct F { __device__ int operator()(int v) { return __any(v); } };\n";
    assert_left(
        &format!("{functor}{}", kernel("F()(v);")),
        "which lanes call",
    );
    assert_left(
        &format!("{SUM}{}", kernel("apply(sum, v);")),
        "which lanes call",
    );
    assert_left(
        &format!("{SUM}__device__ F table[] = {{sum}};{}", kernel("")),
        "which lanes call",
    );
    assert_left(SUM, "which lanes call");
    let body = "if (i) sum(v);\n#if __CUDA_ARCH__ < 700\nsum(v);\n#endif\n";
    assert_left(&format!("{SUM}{}", kernel(body)), "cannot pass a mask");
}

#[test]
fn an_object_that_only_its_kernel_calls_is_followed() {
    let program = |host: &str| {
        format!(
            "struct Job {{ int *p; __device__ void operator()() const {{ *p = __any(*p); }} }};
            __global__ void run(const Job job) {{ job(); }}
            void start(int *p) {{ Job job; job.p = p; run<<<1, 32>>>(job); {host} }}"
        )
    };
    assert_whole_warp(&program(""));
    assert_left(&program("other<<<1, 32>>>(job);"), "which lanes call");
    assert_left(&program("thrust::for_each(a, b, job);"), "which lanes call");
}

#[test]
fn a_projects_own_warp_function_counts_only_where_it_is_seen() {
    let (own, call) = ("#define __any(x) (x)\n", kernel("v = __any(v);"));
    let with_own = format!("{own}{call}");
    let new = ported_files(&Sources::of(&[("a.cu", &with_own), ("b.cu", &call)]));
    let overload = format!("__device__ int __any(long v) {{ return v; }} {call}");
    assert!(
        found_with(&overload, 13, 87)
            .iter()
            .all(|it| it.is_conditional && it.edits.is_empty())
    );
    assert!(new[0] == with_own && new[1].contains("__any_sync"));
    let text = format!(
        "{SUM}#ifdef SLOW\n#define sum(v) v\n#endif\n{}",
        kernel("if (i) sum(v);")
    );
    assert_left(&text, "which lanes call");
}

#[test]
fn a_host_variable_may_share_a_device_functions_name() {
    let program = |host: &str| format!("{SUM}{}void run() {{ {host} }}", kernel("sum(v);"));
    assert_whole_warp(&program("int sum; copy(0, &sum); show(1, sum);"));
    assert_left(
        &program("other<int, sum><<<1, 32>>>();"),
        "which lanes call",
    );
}

#[test]
fn a_wait_in_a_function_that_is_not_inlined_is_left() {
    let program = |attribute: &str| {
        let lock = "void lock(int *p) { while (atomicCAS(p, 0, 1)); }";
        format!(
            "__device__ {attribute} {lock}\n{}",
            kernel("lock(p); v = __any(v);")
        )
    };
    assert_whole_warp(&program(""));
    assert_left(&program("__noinline__"), "__noinline__");
}

#[test]
fn a_definition_for_older_gpus_gets_the_parameter_too() {
    let other = "__device__ int sum(int v) { return v; }";
    let text = format!(
        "#if __CUDA_ARCH__ >= 300\n{SUM}#else\n{other}\n#endif\n{}",
        kernel("if (i) sum(v);")
    );
    assert!(ported(&text).contains("int sum(unsigned, int v) { return v; }"));
}

#[test]
fn an_overload_of_a_warp_function_is_left() {
    let overload = "__device__ int2 __shfl(int2 v, int l) { v.x = __shfl(v.x, l); return v; }";
    let text = format!("{overload}\n{}", kernel("v = __shfl(v, 0);"));
    assert_left(&text, "the same name");
}

#[test]
fn a_vote_stays_inside_the_if_branch_of_the_preprocessor_that_needs_it() {
    let function =
        "__device__ int f(int i) {\n#ifdef A\nif (i > 3) return 0;\n#endif\nreturn __any(i); }";
    assert_left(&format!("{function}{}", kernel("f(i);")), "jump");
}

#[test]
fn a_macro_passes_its_mask_as_a_function_does() {
    let macros = "#define ANY(x) __any(x)\n#define NONE(x) !ANY(x)\n";
    assert_whole_warp(&format!("{macros}{}", kernel("v = NONE(v);")));
    let new = ported(&format!(
        "{macros}{}",
        kernel("v = ANY(v); if (i < n) v = NONE(v);")
    ));
    assert!(new.starts_with(
        "#define ANY(mask, x) __any_sync(mask, x)\n#define NONE(mask, x) !ANY(mask, x)"
    ));
    assert!(new.contains("v = ANY(0xffffffff, v);") && new.contains("v = NONE(mask, v);"));
    assert_voted(&format!(
        "#define LANE (threadIdx.x & 31)\n{}",
        kernel("if (LANE < 4) v = __any(v);")
    ));
    assert!(found_with("#define UNUSED(x) __any(x)", 13, 87)[0].is_conditional);
}

#[test]
fn a_warps_number_is_uniform_only_where_the_launches_show_it() {
    let program = |condition: &str, launch: &str| {
        let kernel = kernel(&format!("if ({condition}) v = __any(v);"));
        format!("const int WIDE = 128;\n{kernel}\nvoid run(int t) {{ {launch} }}")
    };
    let of_grid = "(blockIdx.x * blockDim.x + i) / warpSize < n";
    for (condition, launch) in [
        ("i < 32", "k<<<1, t>>>(0, 0);"),
        ("i >> 5 == 0", "dim3 g(2), b(WIDE, 2); k<<<g, b>>>(0, 0);"),
        ("threadIdx.y == 0", "k<<<1, dim3(32, 4)>>>(0, 0);"),
        (of_grid, "int threads = WIDE * 2; k<<<1, threads>>>(0, 0);"),
    ] {
        assert_whole_warp(&program(condition, launch));
    }
    for (condition, launch) in [
        ("i < 32", ""),
        ("i < 16", "k<<<1, 64>>>(0, 0);"),
        ("i <= 32", "k<<<1, 64>>>(0, 0);"),
        ("i / 32.0f < 1.5f", "k<<<1, 64>>>(0, 0);"),
        ("i < 32", "k<<<1, 64>>>(0, 0); k<<<1, dim3(48, 2)>>>(0, 0);"),
        ("i < 32", "dim3 b(48); b.y = 2; k<<<1, b>>>(0, 0);"),
        ("threadIdx.y == 0", "k<<<1, dim3(16, 16)>>>(0, 0);"),
        (of_grid, "k<<<2, 48>>>(0, 0);"),
        (
            of_grid,
            "int threads = 64; threads = t; k<<<2, threads>>>(0, 0);",
        ),
    ] {
        assert_voted(&program(condition, launch));
    }
}

#[test]
fn callers_in_other_files_count_and_namesakes_do_not() {
    let (plain, branching) = (kernel("sum(v);"), kernel("if (i < n) sum(v);"));
    let including = |text: &str| format!("#include \"sum.cuh\"\n{text}");
    let (a, b) = (including(&plain), including(&branching));
    let mut sources = Sources::of(&[("a.cu", &a), ("sum.cuh", SUM)]);
    sources.other_callers = Sources::of(&[("b.cu", &b)]).files;
    let new = ported_files(&sources);
    assert!(new[0].contains("sum(0xffffffff, v)") && new[2].contains("sum(mask, v)"));

    let (a, b) = (format!("{SUM}{plain}"), format!("{SUM}{branching}"));
    let new = ported_files(&Sources::of(&[("a.cu", &a), ("b.cu", &b)]));
    assert!(!new[0].contains("mask") && new[1].contains("mask"));

    let (a, b) = (
        format!("{SUM}{plain}"),
        format!("__device__ int sum(int);\n{branching}"),
    );
    let new = ported_files(&Sources::of(&[("a.cu", &a), ("b.cu", &b)]));
    assert!(
        new[0].contains("__shfl_down_sync(mask") && new[1].contains("sum(unsigned mask, int);")
    );
}

#[test]
fn votes_are_laid_out_as_a_person_would_write_them() {
    let old = "\
__global__ void k(int *p, int n) {
    int i = threadIdx.x;
    if (i < 4) {
        p[i] = 0;
    } else if (p[i]) {
        #pragma unroll
        for (int j = 0; j < i; j++)
            if (j > 2)
                p[i] += __any(j); // Count.
    }
}";
    let new = "\
__global__ void k(int *p, int n) {
    int i = threadIdx.x;
    unsigned mask = __ballot_sync(0xffffffff, !(i < 4));
    if (i < 4) {
        p[i] = 0;
    } else {
        bool taken = p[i];
        unsigned mask2 = __ballot_sync(mask, taken);
        if (taken) {
            unsigned mask3 = mask2;
            #pragma unroll
            for (int j = 0; mask3 = __ballot_sync(mask3, j < i), j < i; j++)
                if (j > 2)
                    p[i] += __any_sync(mask3, j); // Count.
        }
    }
}";
    assert_eq!(ported(old), new);
    let old = kernel("\n\tif (n)\n\t\tif (i < n)\n\t\t\tv = __any(v); // Any.\n");
    let lines = "\tif (n) {\n\t\tunsigned mask = __ballot_sync(0xffffffff, i < n);\n\t\tif (i < n)\n\t\t\tv = __any_sync(mask, v); // Any.\n\t}\n";
    assert!(ported(&old).contains(lines), "{}", ported(&old));
}

#[test]
fn deep_and_endless_input_is_survived() {
    for piece in [
        "(",
        "{",
        "if (i) ",
        "i + ",
        "-",
        "a.b",
        "i ? i : ",
        "else ",
        "[]{",
        "a<",
        "(int)",
        "for (;;) ",
    ] {
        let text = kernel(&format!("{} v = __any(v);", piece.repeat(5000)));
        assert_eq!(found_with(&text, 13, 87).len(), 1, "{piece}");
    }
    assert_left(
        &format!("#define F(x) x(x)\n{}", kernel("F(F); v = __any(v);")),
        "cannot follow",
    );
}

#[test]
fn shuffled_pieces_of_code_never_cause_a_panic() {
    let pieces = "if else for while do switch case break continue return goto ( ) ( ) { } { } ; ; , ? : < > = && \
        i v n M M(v) sum(v) __any(v) __shfl threadIdx.x int void é \" ' /* // \\ ## <<< >>> [ ] __device__ if(i) while(p[i])";
    let lines = [
        "\n",
        "\r\n",
        "\n#if A\n",
        "\n#else\n",
        "\n#endif\n",
        "\n#define M(x) ",
        "\n#pragma unroll\n",
    ];
    let pieces = pieces.split_whitespace().chain(lines).collect_vec();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let count = random.usize(..14);
        let mut some = || (0..count).filter_map(|_| random.choice(&pieces)).join(" ");
        let text = format!(
            "{SUM}{}",
            kernel(&format!("{} v = __any(sum(v)); {}", some(), some()))
        );
        obstacles(
            &Sources::of(&[("a.cu", &text)]),
            &Version::new(13, 0),
            Capability(87),
        );
    }
}
