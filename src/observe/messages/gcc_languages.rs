//! gcc's translated messages, put back into the English that the signatures know.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

/// Each English phrase with its translations, as they stand after the quoted name or before the message.
const PHRASES: [(&str, &[&str]); 5] = [
    (
        "fatal error:",
        &[
            "致命错误:",
            "致命的エラー:",
            "erreur fatale:",
            "erreur fatale :",
            "schwerwiegender Fehler:",
            "error fatal:",
            "erro fatal:",
            "фатальная ошибка:",
        ],
    ),
    (
        " error:",
        &[
            " 错误:",
            " 錯誤:",
            " エラー:",
            " erreur:",
            " erreur :",
            " Fehler:",
            " errore:",
            " erro:",
            " ошибка:",
        ],
    ),
    (
        " does not name a type",
        &[
            "不是一个类型名",
            " ne nomme pas un type",
            " bezeichnet keinen Typ",
            " no nombra a un tipo",
            " не является именем типа",
        ],
    ),
    (
        " was not declared in this scope",
        &[
            "在此作用域中尚未声明",
            " n'a pas été déclaré dans cette portée",
            " wurde in diesem Gültigkeitsbereich nicht definiert",
            " wurde in diesem Gültigkeitsbereich nicht deklariert",
            " no se declaró en este ámbito",
        ],
    ),
    (
        " undeclared",
        &["未声明", " non déclaré", " nicht deklariert"],
    ),
];

pub(crate) fn key_phrases() -> impl Iterator<Item = &'static str> {
    PHRASES[2..]
        .iter()
        .flat_map(|(_, all)| all.iter().map(|it| it.trim()))
}

pub(super) fn in_english(text: &str) -> String {
    static TRANSLATIONS: LazyLock<(AhoCorasick, Vec<&str>)> = LazyLock::new(|| {
        let pairs = PHRASES
            .iter()
            .flat_map(|(english, all)| all.iter().map(move |it| (*it, *english)));
        let (translated, english): (Vec<&str>, Vec<&str>) = pairs.unzip();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(translated);
        (finder.expect("a few phrases"), english)
    });
    TRANSLATIONS.0.replace_all(text, &TRANSLATIONS.1)
}
