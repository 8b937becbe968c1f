use stochgrad_tensor::kernel::{self, as_scalar};
use stochgrad_tensor::{ErrorKind, IntoTensor, Tensor};

#[test]
fn a_tensor_is_two_words_and_crosses_threads() {
    fn size<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    assert!(size::<Tensor<f32>>() <= 16 && size::<Tensor>() <= 16);
}

#[test]
fn arrays_keep_their_shape_and_convert_to_either_width() {
    assert_eq!(Tensor::from([1.0, 2.0]).shape(), [2]);
    assert_eq!(Tensor::from([[[[0.5f32; 5]; 4]; 3]; 2]), Tensor::full(&[2, 3, 4, 5], 0.5).unwrap());
    let narrow: Tensor<f32> = [[0.1f64], [2.0]].into_tensor();
    assert_eq!(narrow, Tensor::new(&[2, 1], vec![0.1, 2.0]).unwrap());
    assert_eq!(narrow.cast::<f64>().to_vec(), [f64::from(0.1f32), 2.0]);
    assert_eq!(narrow.cast::<f32>().as_slice().as_ptr(), narrow.as_slice().as_ptr());
    assert_eq!(as_scalar::<f64>(&0.1.into_tensor()), Some(0.1));
}

#[test]
fn writing_to_a_clone_or_reshaping_it_leaves_the_original() {
    let x = Tensor::from([1.0, 2.0]);
    let (mut written, reshaped) = (x.clone(), x.clone().reshape(&[2, 1]).unwrap());
    written.as_mut_slice()[0] = 7.0;
    assert_eq!(
        [x, written, reshaped],
        [[1.0, 2.0].into(), [7.0, 2.0].into(), [[1.0], [2.0]].into()]
    );
}

#[test]
fn reshaping_a_sole_owner_copies_nothing() {
    let x = Tensor::from([1.0; 6]);
    let address = x.as_slice().as_ptr();
    assert_eq!(x.reshape(&[2, 3]).unwrap().as_slice().as_ptr(), address);
    assert_eq!(as_scalar(&Tensor::from([[3.0]]).reshape(&[]).unwrap()), Some(3.0));
    assert_eq!(Tensor::scalar(3.0).reshape(&[1]).unwrap(), [3.0].into());
}

#[test]
fn reshaping_a_clone_shares_its_elements_until_either_is_written() {
    let mut x = Tensor::from([1.0, 2.0, 3.0, 4.0]);
    let square = x.clone().reshape(&[2, 2]).unwrap();
    let mut column = square.clone().reshape(&[4, 1]).unwrap();
    let mut twin = square.clone();
    for view in [&square, &column] {
        assert_eq!(view.as_slice().as_ptr(), x.as_slice().as_ptr());
    }
    x.as_mut_slice()[0] = 5.0;
    column.as_mut_slice()[1] = 6.0;
    twin.as_mut_slice()[2] = 7.0;
    assert_eq!(x, [5.0, 2.0, 3.0, 4.0].into());
    assert_eq!(column, [[1.0], [6.0], [3.0], [4.0]].into());
    assert_eq!(twin, [[1.0, 2.0], [7.0, 4.0]].into());
    assert_eq!(square, [[1.0, 2.0], [3.0, 4.0]].into());
}

#[test]
fn a_view_that_outlives_its_base_is_written_in_place() {
    let x = Tensor::from([1.0f32, 2.0]);
    let (address, mut row) = (x.as_slice().as_ptr(), x.clone().reshape(&[1, 2]).unwrap());
    drop(x);
    row.as_mut_slice()[0] = 3.0;
    assert_eq!((row.as_slice().as_ptr(), &row), (address, &[[3.0, 2.0]].into()));
}

#[test]
fn a_million_views_of_views_form_no_chain() {
    let mut x = Tensor::from([1.0, 2.0]);
    for i in 0..1_000_000 {
        x = x.clone().reshape(&[[1, 2], [2, 1]][i % 2]).unwrap();
    }
    assert_eq!(x, [[1.0], [2.0]].into());
}

#[test]
fn shapes_past_the_limits_are_refused_at_the_callers_line() {
    for shape in [&[1; 17][..], &[1 << 16, 1 << 15, 2], &[usize::MAX, 2], &[0, usize::MAX]] {
        let (error, line) = (Tensor::<f32>::zeros(shape).unwrap_err(), line!());
        assert_eq!((error.kind(), error.location().line()), (ErrorKind::Limit, line));
        let one = Tensor::scalar(1.0);
        let (error, line) = (kernel::broadcast_to(&one, shape).unwrap_err(), line!());
        assert_eq!((error.kind(), error.location().line()), (ErrorKind::Limit, line));
    }
}

#[test]
fn errors_name_the_shapes_and_values() {
    let x = Tensor::<f64>::zeros(&[2, 5]).unwrap();
    for (result, expected) in [
        (Tensor::new(&[2, 2], vec![1.0]), "1 elements do not fit shape [2, 2]; expected 4"),
        (x.item().map(Tensor::scalar), "item: shape [2, 5]; expected one element"),
        (kernel::sum_to(&x, &[2]), "shape [2] does not broadcast to [2, 5]"),
        (kernel::map(&[5], &[&x], 1.0, &|_, _, _| ()), "shape [2, 5] does not broadcast to [5]"),
        (kernel::slice(&x, 2, 0, 0), "shape [2, 5] has no axis 2"),
        (kernel::slice(&x, 1, 3, 6), "range 3..6 on axis 1 of shape [2, 5]"),
        (kernel::permute(&x, &[1, 1]), "axes [1, 1] do not reorder shape [2, 5]"),
        (kernel::concat(&[&x, &[1.0].into()], 1), "shapes [2, 5] and [1] do not join"),
        (kernel::concat(&[], 0), "no tensors to join"),
        (
            kernel::matmul(&x, &x, true, true),
            "shapes [2, 5] transposed and [2, 5] transposed do not",
        ),
        (
            kernel::matmul(&x, &[1.0; 5].into(), false, false),
            "shapes [2, 5] and [5] do not multiply",
        ),
        (
            kernel::pick(&x, 1, &[0.0, 5.0].into()),
            "index[1] = 5; expected a whole number from 0 to 4",
        ),
        (kernel::pick(&x, 1, &0.5.into()), "index = 0.5; expected"),
        (kernel::pick(&x, 1, &(-1.0).into()), "index = -1; expected"),
        (kernel::pick(&x, 1, &f64::NAN.into()), "index = NaN; expected"),
    ] {
        let error = result.unwrap_err();
        assert!(error.message().starts_with(expected), "{error}");
    }
}

#[test]
fn a_long_tensor_prints_only_its_ends() {
    assert_eq!(format!("{:.1}", Tensor::from([[1.0, 0.26]])), "[[1.0, 0.3]]");
    assert_eq!(format!("{:?}", Tensor::<f32>::zeros(&[3, 0]).unwrap()), "Tensor<f32>[3, 0] []");
    let long = Tensor::from_fn(&[1000], |i| i as f64).unwrap();
    assert_eq!(long.to_string(), "[0, 1, 2, ..., 997, 998, 999]");
    assert!(Tensor::<f32>::zeros(&[2; 16]).unwrap().to_string().len() < 5000);
}
