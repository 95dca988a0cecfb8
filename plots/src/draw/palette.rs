//! Colours that readers with any common colour-vision deficiency can tell apart.

pub use plotters::style::RGBColor as Color;

pub const INK: Color = Color(0x1f, 0x23, 0x28);
pub const MUTED: Color = Color(0x5f, 0x66, 0x6d);
pub const NEUTRAL: Color = Color(0xa5, 0xaa, 0xb0);
pub const GRID: Color = Color(0xe3, 0xe5, 0xe8);
pub const WASH: Color = Color(0xf4, 0xf5, 0xf7);
pub const PAPER: Color = Color(0xff, 0xff, 0xff);

/// Okabe and Ito's palette, without its black, which the error bars need.
const SERIES: [Color; 7] = [
    Color(0x00, 0x72, 0xb2),
    Color(0xe6, 0x9f, 0x00),
    Color(0x00, 0x9e, 0x73),
    Color(0xcc, 0x79, 0xa7),
    Color(0x56, 0xb4, 0xe9),
    Color(0xd5, 0x5e, 0x00),
    Color(0xf0, 0xe4, 0x42),
];

/// Light to dark in one hue, so that it also reads in greyscale.
const RAMP: [Color; 3] =
    [Color(0xee, 0xf4, 0xfb), Color(0x6b, 0xae, 0xd6), Color(0x08, 0x30, 0x6b)];

/// The colour of the `index`th series. Past the seventh the hues return paler, then darker.
pub fn series(index: usize) -> Color {
    let hue = SERIES[index % SERIES.len()];
    match index / SERIES.len() % 3 {
        0 => hue,
        1 => mix(hue, PAPER, 0.55),
        _ => mix(hue, INK, 0.45),
    }
}

/// The colour of a value that lies `share` (0 to 1) of the way along its scale.
pub fn ramp(share: f64) -> Color {
    let [light, middle, dark] = RAMP;
    match share.clamp(0.0, 1.0) * 2.0 {
        low if low <= 1.0 => mix(light, middle, low),
        high => mix(middle, dark, high - 1.0),
    }
}

/// Black or white, whichever reads better on `background`.
pub fn text_on(background: Color) -> Color {
    let Color(red, green, blue) = background;
    let luma = 0.299 * f64::from(red) + 0.587 * f64::from(green) + 0.114 * f64::from(blue);
    if luma > 125.0 { INK } else { PAPER }
}

fn mix(from: Color, to: Color, share: f64) -> Color {
    let channel = |a: u8, b: u8| (f64::from(a) * (1.0 - share) + f64::from(b) * share) as u8;
    Color(channel(from.0, to.0), channel(from.1, to.1), channel(from.2, to.2))
}
