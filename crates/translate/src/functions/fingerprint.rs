//! `FARM_FINGERPRINT`: FarmHash's Fingerprint64, as one DuckDB expression, so that a view that uses it needs nothing else.
//!
//! Words are unsigned 128-bit numbers that are cut back to 64 bits after each product. A computation is a list of
//! stages, each of which adds fields to the struct `_h`.

use crate::translator::{Outcome, Translator, list};
use crate::types::Type;
use crate::value::Value;

const K0: &str = "14097894508562428199::UHUGEINT";
const K1: &str = "13011662864482103923::UHUGEINT";
const K2: &str = "11160318154034397263::UHUGEINT";
const MASK: &str = "18446744073709551615::UHUGEINT";

type Stage = Vec<(&'static str, String)>;

fn cut(word: &str) -> String {
    format!("(({word}) & {MASK})")
}

fn times(left: &str, right: &str) -> String {
    cut(&format!("{} * {right}", cut(left)))
}

fn rotate(word: &str, by: u32) -> String {
    // Times 2^64 + 1, the word stands beside a copy of itself.
    cut(&format!("({} * 18446744073709551617::UHUGEINT) >> {by}", cut(word)))
}

fn mix(word: &str) -> String {
    format!("xor({word}, {word} >> 47)")
}

/// The little-endian number at a byte of the input, which `_f.hex` has in reverse.
fn fetch(at: &str, bytes: usize) -> String {
    format!("CAST('0x' || _f.hex[2 * (_f.n - ({at}) - {bytes}) + 1:2 * (_f.n - ({at}))] AS UBIGINT)::UHUGEINT")
}

fn word(at: &str) -> String {
    fetch(at, 8)
}

/// Runs the stages on the struct `start`, whose fields are `names`, and gives `result` of the last.
fn staged(start: &str, names: &[&'static str], stages: Vec<Stage>, result: &str) -> String {
    let (mut sql, mut names) = (format!("[{start}]"), names.to_vec());
    for stage in stages {
        names.retain(|name| stage.iter().all(|(new, _)| new != name));
        let kept = names.iter().map(|name| format!("{name}: _h.{name}"));
        let fields: Vec<_> = kept.chain(stage.iter().map(|(name, sql)| format!("{name}: {sql}"))).collect();
        sql = format!("list_transform({sql}, lambda _h: {{{}}})", fields.join(", "));
        names.extend(stage.iter().map(|(name, _)| name));
    }
    format!("list_transform({sql}, lambda _h: {result})[1]")
}

/// FarmHash's `HashLen16` of two words, into the field `into`.
fn hash_pair(into: &'static str, u: &str, v: &str, multiplier: &str) -> Vec<Stage> {
    let own = format!("_h.{into}");
    vec![
        vec![(into, times(&format!("xor({}, {})", cut(u), cut(v)), multiplier)), ("other", cut(v))],
        vec![(into, times(&format!("xor(_h.other, {})", mix(&own)), multiplier))],
        vec![(into, times(&mix(&own), multiplier))],
    ]
}

fn hash_of(first: Stage, rest: Vec<Vec<Stage>>) -> String {
    let stages = [vec![first]].into_iter().chain(rest).flatten().collect();
    staged(&format!("{{m: {K2} + 2 * _f.n::UHUGEINT}}"), &["m"], stages, "_h.r")
}

fn up_to_16() -> String {
    let byte = |at: &str| fetch(at, 1);
    let y = times(&format!("{} + {} * 256", byte("0"), byte("_f.n // 2")), K2);
    let z = times(&format!("_f.n::UHUGEINT + {} * 4", byte("_f.n - 1")), K0);
    let tiny = hash_of(vec![("r", format!("xor({y}, {z})"))], vec![vec![vec![("r", times(&mix("_h.r"), K2))]]]);
    let four = vec![("a", format!("_f.n::UHUGEINT + {} * 8", fetch("0", 4))), ("b", fetch("_f.n - 4", 4))];
    let four = hash_of(four, vec![hash_pair("r", "_h.a", "_h.b", "_h.m")]);
    let c = format!("{} + _h.a", times(&rotate("_h.b", 37), "_h.m"));
    let d = times(&format!("{} + _h.b", rotate("_h.a", 25)), "_h.m");
    let eight = vec![("a", cut(&format!("{} + {K2}", word("0")))), ("b", word("_f.n - 8"))];
    let eight = hash_of(eight, vec![hash_pair("r", &c, &d, "_h.m")]);
    format!("WHEN _f.n = 0 THEN {K2} WHEN _f.n < 4 THEN {tiny} WHEN _f.n < 8 THEN {four} WHEN _f.n <= 16 THEN {eight}")
}

fn up_to_64() -> String {
    let ends = |k: &str| {
        let (c, d) = (times(&word("_f.n - 8"), "_h.m"), times(&word("_f.n - 16"), K2));
        vec![("a", times(&word("0"), k)), ("b", word("8")), ("c", c), ("d", d)]
    };
    let y = format!("{} + {} + _h.d", rotate("_h.a + _h.b", 43), rotate("_h.c", 30));
    let v = format!("_h.a + {} + _h.c", rotate(&format!("_h.b + {K2}"), 18));
    let short = hash_of(ends(K1), vec![hash_pair("r", &y, &v, "_h.m")]);
    let middle = vec![
        ("e", times(&word("16"), "_h.m")),
        ("f", word("24")),
        ("g", times(&format!("{y} + {}", word("_f.n - 32")), "_h.m")),
        ("h", times(&format!("_h.z + {}", word("_f.n - 24")), "_h.m")),
    ];
    let u = format!("{} + {} + _h.h", rotate("_h.e + _h.f", 43), rotate("_h.g", 30));
    let last = hash_pair("r", &u, &format!("_h.e + {} + _h.g", rotate("_h.f + _h.a", 18)), "_h.m");
    let long = hash_of(ends(K2), vec![hash_pair("z", &y, &v, "_h.m"), vec![middle], last]);
    format!("WHEN _f.n <= 32 THEN {short} WHEN _f.n <= 64 THEN {long}")
}

/// FarmHash's `WeakHashLen32WithSeeds` of the 32 bytes from `from` in the block.
fn weak(into: [&'static str; 2], from: usize, a: &str, b: &str) -> Stage {
    let at = |place: usize| word(&format!("_b.start + {}", from + 8 * place));
    let start = format!("{a} + {}", at(0));
    let sum = format!("{start} + {} + {}", at(1), at(2));
    let second = format!("{} + {} + {start}", rotate(&format!("{b} + {start} + {}", at(3)), 21), rotate(&sum, 44));
    vec![(into[0], cut(&format!("{sum} + {}", at(3)))), (into[1], cut(&second))]
}

/// Whole blocks of 64 bytes, and then the last 64 with another multiplier.
fn longer() -> String {
    const STATE: [&str; 9] = ["x", "y", "z", "v0", "v1", "w0", "w1", "m", "start"];
    let at = |place: usize| word(&format!("_b.start + {place}"));
    let (is_last, rest) = ("_b.m = 1", "CAST((_f.n - 1) & 63 AS UHUGEINT)");
    let nine = format!("if({is_last}, 9, 1)::UHUGEINT");
    let round = vec![
        vec![
            ("m", format!("if({is_last}, {K1} + (_h.z & 255::UHUGEINT) * 2, {K1})")),
            ("v0", format!("if({is_last}, {}, _h.v0)", cut(&format!("_h.v0 + _h.w0 + {rest}")))),
            ("w0", format!("if({is_last}, {}, _h.w0)", cut(&format!("_h.v0 + 2 * (_h.w0 + {rest})")))),
        ],
        vec![
            (
                "x",
                format!(
                    "xor({}, {})",
                    times(&rotate(&format!("_h.x + _h.y + _h.v0 + {}", at(8)), 37), "_h.m"),
                    times("_h.w1", &nine)
                ),
            ),
            (
                "y",
                cut(&format!(
                    "{} + _h.v0 * {nine} + {}",
                    times(&rotate(&format!("_h.y + _h.v1 + {}", at(48)), 42), "_h.m"),
                    at(40)
                )),
            ),
            ("z", times(&rotate("_h.z + _h.w0", 33), "_h.m")),
        ],
        [
            weak(["v0", "v1"], 0, &times("_h.v1", "_h.m"), "_h.x + _h.w0"),
            weak(["w0", "w1"], 32, "_h.z + _h.w1", &format!("_h.y + {}", at(16))),
            vec![("x", "_h.z".to_owned()), ("z", "_h.x".to_owned())],
        ]
        .concat(),
    ];
    let round = staged("_s", &STATE, round, &format!("{{{}}}", list(STATE, |name| format!("{name}: _h.{name}"))));
    let state = |x: &str, y: &str, z: &str, m: &str, at: &str| {
        let zeros = list(["v0", "v1", "w0", "w1"], |name| format!("{name}: 0::UHUGEINT"));
        format!("{{x: {x}, y: {y}, z: {z}, {zeros}, m: CAST({m} AS UHUGEINT), start: CAST({at} AS BIGINT)}}")
    };
    let y = cut(&format!("81 * {K1} + 113"));
    let z = times(&mix(&cut(&format!("{} + 113", times(&y, K2)))), K2);
    let first = state(&cut(&format!("81 * {K2} + {}", word("0"))), &y, &z, "0", "0");
    let zero = "0::UHUGEINT";
    let block = state(zero, zero, zero, "_i + 64 >= _f.n", "least(_i, _f.n - 64)");
    let blocks = format!("[{first}] || list_transform(range(0, _f.n, 64), lambda _i: {block})");
    let u = format!("_h.p + {} + _h.z", times(&mix("_h.y"), K0));
    let last = [
        hash_pair("p", "_h.v0", "_h.w0", "_h.m"),
        hash_pair("q", "_h.v1", "_h.w1", "_h.m"),
        hash_pair("r", &u, "_h.q + _h.x", "_h.m"),
    ];
    staged(&format!("list_reduce({blocks}, lambda _s, _b: {round})"), &STATE, last.concat(), "_h.r")
}

impl Translator<'_> {
    pub(super) fn fingerprint(&mut self, value: Value) -> Outcome<Value> {
        self.refuse_if(!self.is_duckdb(), "FARM_FINGERPRINT")?;
        let bytes = if value.ty == Type::Bytes { value } else { self.call("to_bytes", vec![value])? };
        let reversed = "coalesce(array_to_string(list_reverse(regexp_extract_all(_x, '..')), ''), '')";
        let input = format!("list_transform([hex({})], lambda _x: {{hex: {reversed}, n: length(_x) // 2}})", bytes.sql);
        let hash = format!("CASE WHEN _f.n IS NULL THEN NULL {} {} ELSE {} END", up_to_16(), up_to_64(), longer());
        let signed = "CAST(_x::HUGEINT - (_x >> 63)::HUGEINT * 18446744073709551616 AS BIGINT)";
        Ok(Value::new(
            format!("list_transform(list_transform({input}, lambda _f: {hash}), lambda _x: {signed})[1]"),
            Type::Int,
        ))
    }
}
