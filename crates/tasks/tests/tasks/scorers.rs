//! The answer that a reply gave, and no other.

use evalsweep_core::{Finish, Reply, Role, Status};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::{support::*, task_files::lab};

fn predicted(lab: &Lab, reply: &str, finish: Finish) -> String {
    let reply = Reply { text: reply.into(), finish, ..Reply::default() };
    lab.run(0, "raw", &Script::new(move |_, _| Ok(reply.clone()))).predicted
}

#[track_caller]
fn assert_read(lab: &Lab, finish: Finish, cases: &[(&str, &str)]) {
    let read = cases.iter().map(|(reply, wanted)| (reply, wanted, predicted(lab, reply, finish)));
    let wrong = Vec::from_iter(
        read.filter(|(_, wanted, read)| *wanted != read).map(|it| format!("{it:?}")),
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn numeric() -> Lab {
    lab("scorer = 'number'", json!({"q": "?", "a": 1}))
}

fn ten_options() -> Lab {
    let options = Vec::from_iter((0..10).map(|index| format!("value {index}")));
    lab("options = '{{ o }}'", json!({"q": "?", "a": "A", "o": options}))
}

#[test]
fn a_number_is_read_whole() {
    assert_read(
        &numeric(),
        Finish::Done,
        &[
            (r"\boxed{-\frac{1}{2}}", "-0.5"),
            (r"So $\boxed{\dfrac35}$ of the 40 jars", "0.6"),
            (r"\boxed{\frac{-3}{4}}", "-0.75"),
            (r"\boxed{- 2\frac{1}{4}}", "-2.25"),
            (r"\boxed{x = 90^\circ}", "90"),
            (r"\boxed{15\text{ cm}^2}", "15"),
            (r"\boxed{\$32,\!348}", "32348"),
            (r"\boxed{1.5 \times 10^{-3}}", "0.0015"),
            ("3 1/2", "3.5"),
            ("It takes 2½ hours.", "2.5"),
            ("The area is 12 m².", "12"),
            ("It gives 44 g of CO2", "44"),
            ("about $1.5 million", "1500000"),
            ("It costs -$5, or so.", "-5"),
            ("₹1,25,000", "125000"),
            ("气温是-8", "-8"),
            ("It fell to –8.", "-8"),
            ("合計は２６です", "26"),
            ("الناتج ٤٢٫٥", "42.5"),
            ("उत्तर १२ है", "12"),
            ("a 5-year plan", "5"),
            ("- 7", "-7"),
            ("Steps:\n- 7 apples", "7"),
            ("**42**", "42"),
            ("12345678901234567891", "12345678901234567891"),
        ],
    );
}

#[test]
fn a_piece_of_something_larger_is_no_number() {
    let pieces = [
        r"\boxed{\sqrt{7}} after 3 steps",
        r"\boxed{6\pi}",
        r"\boxed{3, 5}",
        r"\frac{\pi}{2}",
        r"2\sqrt 3",
        "√7",
        "sqrt(7)",
        "6π",
        "2^10",
        "2¹⁰",
        "2**10",
        "e^2",
        "52_8",
        "5x",
        "3 + 4i",
        "x + 2",
        "3:30",
        "1,5",
        "10-12",
        "(3, 4)",
        "1/0",
        "The answer is 3 or 4.",
        r"The answer is $\sqrt{2}$, in 3 steps.",
        "3万5千",
    ];
    assert_read(&numeric(), Finish::Done, &pieces.map(|piece| (piece, "")));
}

#[test]
fn a_stated_number_beats_a_later_one() {
    assert_read(
        &numeric(),
        Finish::Done,
        &[
            ("The answer is 54. That took 3 steps.", "54"),
            ("The answer is 54 because 6 boxes hold 9 each", "54"),
            ("**Final answer:** $18 (for 9 eggs)", "18"),
            ("#### 72\nChecked 2 times", "72"),
            ("答案是12，共3步", "12"),
            (r#"{"answer": 5, "confidence": 0.9}"#, "5"),
            ("\\boxed{5}\nNo, the answer is 6.", "6"),
            ("Answer: 16 - 3 = 13, and twice that is 26", "26"),
            ("Answer:\n1. Add them.\n2. That makes 9.", "9"),
            ("Answer: 3 pens cost $6, so five cost $10.", "10"),
            ("The answer is 54 apples and 3 remain", "54"),
        ],
    );
}

#[test]
fn an_expected_value_must_be_wholly_a_number() {
    let read = |expected: &str| {
        let folder = Folder::new();
        let task = format!("{}scorer = 'number'", crate::task_files::PLAIN);
        items(&crate::task_files::dataset(&folder, &task, json!([{"q": "?", "a": expected}])))
    };
    for whole in ["1,234.5", "$5", "25%", r"\frac14", r"5.4 \text{ cents}", "x=5", ".5", "3 apples"]
    {
        assert!(read(whole).is_ok(), "{whole}");
    }
    for other in
        [r"\sqrt{5}", "#DIV/0!", "42.5-", "(42)", "2k", "1,5", "2 pi", "<5", "3!", "2024-01-05"]
    {
        assert_says(&read(other).unwrap_err(), &["not one number"]);
    }
}

#[test]
fn text_is_compared_past_typography_and_never_inside_a_number() {
    for (scorer, expected, reply, score) in [
        ("exact", "Bergen", "“Bergen.”", 1.0),
        ("exact", "札幌", "「札幌」。", 1.0),
        ("exact", "D'Arcy-Smith", "D’Arcy‑Smith", 1.0),
        ("exact", "Chlo\u{e9}", "Chloe\u{301}", 1.0),
        ("exact", "22", "2²", 0.0),
        ("exact", ".5", "5", 0.0),
        ("contains", "서울", "정답은 서울입니다", 1.0),
        ("contains", "75", "It is 2.75", 0.0),
        ("contains", "40", "40,000 of them", 0.0),
        ("contains", "500", "6,500", 0.0),
        ("contains", "5", "It is -5", 0.0),
        ("contains", "3", "3/4", 0.0),
        ("contains", "5", "It is 5. Then 6", 1.0),
        ("contains", "654321", "123456,654321", 1.0),
        ("f1", "2.75", "75.2", 0.0),
        ("f1", "2.75", "275", 0.0),
        ("f1", "-5", "5", 0.0),
        ("f1", "6,500", "(6500)", 1.0),
        ("f1", "the U.S. Navy's", "US navy’s", 1.0),
        ("f1", "well-known", "well known", 0.0),
    ] {
        let lab = lab(&format!("scorer = '{scorer}'"), json!({"q": "?", "a": expected}));
        assert_eq!(
            lab.run(0, "raw", &Script::saying(reply)).score,
            Some(score),
            "{scorer}: {reply}"
        );
    }
}

#[test]
fn a_letter_is_read_in_many_languages() {
    let stated = [
        "故选D。",
        "答案是选项D",
        "正确答案为：D",
        "B不对。应该选D",
        "D选项正确",
        "正解はDです。",
        "정답은 D입니다.",
        "La respuesta correcta es la opción D.",
        "La bonne réponse est D",
        "A resposta correta é a letra D.",
        "Die richtige Antwort lautet D, nicht B.",
        "La risposta è la D",
        "Правильный ответ: D",
        "सही उत्तर D है।",
        "الإجابة الصحيحة هي D",
        "Jawaban yang benar adalah D.",
        "Doğru cevap D.",
        "Đáp án đúng là D",
        "คำตอบคือD",
    ];
    assert_read(&ten_options(), Finish::Done, &stated.map(|reply| (reply, "D")));
    let not_stated = [
        "答案不是B",
        "不应该选B",
        "如果选B，就错了",
        "정답은 B가 아닙니다",
        "答えはBではありません",
        "La respuesta no es B.",
    ];
    assert_read(&ten_options(), Finish::Done, &not_stated.map(|reply| (reply, "")));
}

#[test]
fn the_ninth_option_is_a_letter_and_working_and_pairs_are_not() {
    assert_read(
        &ten_options(),
        Finish::Done,
        &[
            ("The answer is I because it is green.", "I"),
            ("La respuesta es A porque es verde.", "A"),
            ("Answer: I cannot tell.", ""),
            ("Answer: B I think", "B"),
            ("We expand it.\nf(t) = t^2\nThen", ""),
            ("The charge:\nI(t) = 3t\nSo", ""),
            ("The answer is f(b)", ""),
            ("Statement (i) is correct. The others", ""),
            ("It has two parts.\n(a) First we add", ""),
            (r#"{"answer": ["B", "D"]}"#, ""),
            (r#"{"answer": ["B"]}"#, "B"),
            ("答案：B、D", ""),
            ("Answer: B D", ""),
            ("Respuesta: B y D", ""),
            (r"\boxed{B} and \boxed{D}", ""),
        ],
    );
}

#[test]
fn a_reply_that_was_cut_off_counts_only_if_it_opens_with_its_answer() {
    assert_read(
        &ten_options(),
        Finish::Truncated,
        &[
            ("B", "B"),
            ("**Answer: B**\n\nSince the user", "B"),
            ("The answer is B because the", "B"),
            ("B. Wait, actually C. Or", ""),
            ("Okay. At first sight the answer is B. But let me", ""),
            ("A good way to start is", ""),
        ],
    );
    let numbers = [
        ("42\n\nSince 6 and", "42"),
        ("Answer: 42\nAs 6", "42"),
        ("42", ""),
        ("First, 5\nThen", ""),
    ];
    assert_read(&numeric(), Finish::Truncated, &numbers);
    let extracting = lab(r"extract = 'A: (\d+)'", json!({"q": "?", "a": 1}));
    assert_read(
        &extracting,
        Finish::Truncated,
        &[("A: 12\nQ: 7 A: 3", "12"), ("A: 12", ""), ("Maybe A: 12, or", "")],
    );
}

#[test]
fn a_judges_last_verdict_counts() {
    let judged = lab("scorer = 'judge'", json!({"q": "?", "a": "heron"})).with(Role::Judge);
    let draft =
        r#"{"reasoning": "Both are wading birds, so it may be the same.", "verdict": "correct"}"#;
    let verdict = format!("{draft}\nNo.\n{{\"verdict\": \"incorrect\"}} [1]");
    assert_eq!(judged.run(0, "raw", &Script::in_turn(&["egret", &verdict])).score, Some(0.0));
    let cut_off = Script::new(move |request, _| match request.role {
        Role::Judge => Ok(Reply {
            text: format!("{draft} But"),
            finish: Finish::Truncated,
            ..Reply::default()
        }),
        _ => say("egret"),
    });
    assert_eq!(judged.run(0, "raw", &cut_off).status, Status::Error);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

    #[test]
    fn no_reply_makes_a_scorer_panic(
        reply in r"([-0-9 ,./^{}()$e\n٣²½万é]|\\frac|\\boxed\{|answer is |\\text\{){0,30}",
        scorer in prop::sample::select(&["number", "exact", "contains", "f1"]),
    ) {
        let lab = lab(&format!("scorer = '{scorer}'"), json!({"q": "?", "a": 3}));
        prop_assert!(lab.run(0, "raw", &Script::saying(&reply)).score.is_some());
    }
}
