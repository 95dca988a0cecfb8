//! The words by which a letter is stated or rejected in languages other than English.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// For each language: its word for the answer, what may qualify that, and what may lead to the letter.
const STATEMENTS: [(&str, &str, &str); 16] = [
    ("respuesta|opción", "correcta|final|más adecuada", "es|sería|la|el|opción|letra"),
    ("resposta|alternativa|opção", "correta|certa|final", "é|seria|a|letra|opção|alternativa"),
    ("réponse|choix", "correcte?|finale?|exacte", "est|serait|donc|la|le|l'option|lettre|réponse"),
    ("risposta", "corretta|giusta|esatta|finale", "è|la|l'opzione|lettera"),
    ("antwort|lösung|antwoord", "hier", "ist|lautet|wäre|is|also|daher|option|optie"),
    ("ответ|відповідь|правильный вариант", "здесь", "это|вариант|варіант"),
    ("odpowiedź|odpowiedzią", "prawidłowa|poprawna", "to|jest"),
    ("cevap|yanıt", "ise", "seçenek"),
    ("jawaban(?:nya)?", "yang|benar|tepat|akhir", "adalah|ialah|pilihan|opsi"),
    ("đáp án|câu trả lời", "đúng|chính xác", "là"),
    ("उत्तर|जवाब|উত্তর", "सही", "है|विकल्प|হলো|হল"),
    ("الإجابة|الجواب|پاسخ", "الصحيحة|الصحيح|صحیح", "هي|هو|الخيار|گزینه"),
    ("คำตอบ|คําตอบ", "ที่ถูกต้อง", "คือ|ข้อ"),
    (
        "答案|正确的?(?:选项)?|正確的?(?:選項)?|[选選][择擇]?|答",
        "应该?|應該?|就|最终",
        "是|为|為|了",
    ),
    ("答え|正解|解答|回答", "として", "は|が"),
    ("정답|답", "으로", "은|는|이"),
];

static STATES: LazyLock<Regex> = LazyLock::new(|| {
    let one = |(noun, qualifier, lead): (&str, &str, &str)| {
        // A bare "opción B" only names it, so something must lead from the word to the letter.
        format!(r"(?:{noun})(?: ?(?:{qualifier}))*(?: ?(?:{lead})| ?[:=—-]+|\s*\n)+")
    };
    let bare = "[选選][择擇]?|答案|cevap|yanıt|उत्तर|উত্তর|đáp án|правильный ответ";
    let pattern = format!(r"(?i)(?:{}|{bare})\s*$", STATEMENTS.map(one).join("|"));
    Regex::new(&pattern).expect("a fixed pattern, which tests compile")
});

pattern!(
    PRAISED,
    r"(?i)^ ?(?:[选選][项項])?(?:是?正[确確]|が正(?:解|しい)|[가이] 정답|es (?:la )?correcta|est (?:la bonne|correcte)|ist (?:die )?richtig)"
);
pattern!(
    REJECTED_BEFORE,
    r"(?i)(?:[不别別勿没](?:应该?|應該?|能|要|会|可能)?(?:[选選][择擇]?|是)|排除|而非|\b(?:no es|não é|non è|n'est pas|nicht|niet|bukan|не)(?: l?a)?) *$|",
    r"(?:错误|錯誤|不正确)的?(?:答案|选项)?(?:是|为|:) *$|\b(?:falsche|mauvaise|неправильный|неверный|yanlış) \w+(?: \w+)?:? *$|오답[은는:] *$"
);
pattern!(
    REJECTED_AFTER,
    r"(?i)^ ?(?:[选選][项項])?(?:不[对對正是]|是?[错錯]|是不|[でじ][はゃ]?(?:な|ありま)|は(?:誤|間違)|[가이는은]? ?(?:아[니닙닌]|틀)|नहीं|değil|",
    r"(?:es|é|est) incorre|ist (?:falsch|nicht)|неверн)"
);
pattern!(DOUBTS, r"(?:如果|假[设設如]|若|もし|만약)[^.,;!?\n]*$");
pattern!(
    FOLLOWS_A_LETTER,
    r"^ (?:porque|parce|car|perché|weil|denn|omdat|karena|pois|ya que|puesto)\b"
);

/// Whether the text around a letter gives it as the answer.
pub fn states(before: &str, after: &str) -> bool {
    STATES.is_match(before) || PRAISED.is_match(after)
}

pub fn rejects(before: &str, after: &str) -> bool {
    REJECTED_BEFORE.is_match(before) || REJECTED_AFTER.is_match(after)
}

pub fn doubts(before: &str) -> bool {
    DOUBTS.is_match(before)
}

pub fn follows_a_letter(after: &str) -> bool {
    FOLLOWS_A_LETTER.is_match(after)
}

/// Korean and Thai, which put no space between a letter and the word that follows.
pub fn joins_particles(c: char) -> bool {
    matches!(c, '가'..='힣' | '\u{e01}'..='\u{e5b}')
}
