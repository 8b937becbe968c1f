//! Images of any colour, size and range, through the command.

use crate::desk::Desk;
use crate::files::{npy, save_png};

/// The mean absolute difference.
fn distance(found: &[f32], expected: impl Iterator<Item = f32>) -> f32 {
    found.iter().zip(expected).map(|(a, b)| (a - b).abs()).sum::<f32>() / found.len() as f32
}

#[test]
fn convolutions_learn_a_folder_of_colour_pictures_of_odd_size() {
    let desk = Desk::new();
    // A red left side or a blue top, on dark green.
    let picture = |i: usize| {
        let pixel = move |p: usize| match (i % 2, p % 7 < 3, p / 7 < 4) {
            (0, true, _) => [230, 20, 20],
            (1, _, true) => [20, 20, 230],
            _ => [10, 60, 10],
        };
        (0..9 * 7).flat_map(pixel).collect::<Vec<u8>>()
    };
    for i in 0..40 {
        let path = desk.0.path().join(format!("flags/{}/{i:02}.png", ["red", "blue"][i % 2]));
        save_png(&path, [9, 7], png::ColorType::Rgb, &picture(i));
    }
    let flags = "--architecture conv --hidden 4,8 --latent 2 --batch 4 --rate 0.01 --epochs 30";
    desk.says(
        &format!("train --data flags {flags} --out run"),
        &["colour images of 9 × 7", "3-4-8"],
    );
    desk.run("reconstruct run --data flags --out rebuilt.npy");
    let (shape, rebuilt) = desk.array("rebuilt.npy");
    assert_eq!(shape, [40, 9, 7, 3]);
    // The mean image is 36 away.
    let expected = (0..40).flat_map(|i| picture(1 - i / 20)).map(f32::from);
    assert!(distance(&rebuilt, expected) < 12.0);

    desk.run("encode run --data flags");
    assert!(desk.text("run/latents.csv").starts_with("row,file,label,z1,z2\n1,blue/01.png,blue,"));
    let grid =
        png::Decoder::new(std::io::Cursor::new(desk.bytes("run/samples.png"))).read_info().unwrap();
    assert_eq!(grid.info().color_type, png::ColorType::Rgb);
    desk.run("train --resume run --epochs 31");
    desk.run("train --data flags --architecture conv --hidden 2 -k 2 --estimator dreg --epochs 1");
    desk.refuses("train --data flags --architecture conv --hidden 2,2,2", "1 to 2");
}

#[test]
fn images_of_any_range_are_learned_and_sampled_in_their_own_units() {
    let desk = Desk::new();
    for [low, high] in [[0.0f32, 16.0], [-1000.0, 3000.0]] {
        // One bright column of four.
        let values =
            Vec::from_iter((0..64 * 16).map(|i| if i % 4 == i / 16 % 4 { high } else { low }));
        let bytes = Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes()));
        desk.write("bars.npy", npy("<f4", "False", "(64, 4, 4)", &bytes));
        desk.run("train --data bars.npy --hidden 32 --batch 8 --rate 0.005 --epochs 40 --out run --overwrite");
        desk.run("reconstruct run --data bars.npy --out rebuilt.npy --overwrite");
        // The mean image is 0.375 of the range away.
        assert!(distance(&desk.array("rebuilt.npy").1, values.into_iter()) < 0.1 * (high - low));
        desk.run("sample run --out drawn.npy --overwrite");
        let drawn = desk.array("drawn.npy").1;
        assert!(drawn.iter().all(|x| (low..=high).contains(x) && x.fract() == 0.0));
        assert!(drawn.contains(&high) && drawn.iter().any(|&x| low < x && x < high));
    }
}
