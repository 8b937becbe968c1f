//! A VAE with its weights: between rows and codes.

use std::ops::Range;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use stochgrad::extend::{Float, Params, Score, Tape, Tensor, Var};

use crate::data::{Dataset, Rows, Schema, row_key};
use crate::error::expect;
use crate::feed::{FIXED, Feed};
use crate::{Latent, Networks, Result, Vae};

/// What is taken of `p(x | z)`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Emit {
    Means,
    Draws,
}

/// A [`Vae`] with its weights, and the columns and scaling of its data.
///
/// Methods that take `rows` and `indices` work on the rows at those indices, in that order. Rows come
/// back scaled, as `[rows, columns]`; [`Schema::unscale`] gives them in the file's units. The methods that
/// end in `_rows` give them in the file's own terms, with every digit and the names of categories.
#[derive(Clone, Debug)]
pub struct Model<N, T: Float = f32> {
    pub(crate) vae: Vae<N>,
    pub(crate) feed: Feed,
    pub(crate) params: Params<T>,
}

impl<N: Networks<T>, T: Float> Model<N, T> {
    /// An untrained model of `data`. A value outside the likelihood's support is an error that names
    /// its row and column.
    pub fn new(vae: Vae<N>, data: &Dataset, seed: u64) -> Result<Self> {
        let feed = Feed::fit(data, vae.likelihood)?;
        let mut model = Self { vae, feed, params: Params::new() };
        model.params = model.declared_params(seed)?;
        for (name, _) in model.params.iter() {
            let is_placed = name.starts_with("encoder.") || name.starts_with("decoder.");
            expect(is_placed, "a parameter's name", name, "`encoder.…` or `decoder.…`")?;
        }
        Ok(model)
    }

    /// The mathematics.
    pub fn vae(&self) -> &Vae<N> {
        &self.vae
    }

    /// The columns and scaling of its data. Read other files with [`Reader::matching`].
    ///
    /// [`Reader::matching`]: crate::data::Reader::matching
    pub fn schema(&self) -> &Schema {
        &self.feed.schema
    }

    /// The weights.
    pub fn params(&self) -> &Params<T> {
        &self.params
    }

    /// The weights, to change.
    pub fn params_mut(&mut self) -> &mut Params<T> {
        &mut self.params
    }

    /// Sets the parameter `bias`, of the decoder's last layer, to give each column's mean over `rows`.
    /// A bias with a value for each colour of an image gets each colour's mean.
    pub fn set_bias_from_data(&mut self, bias: &str, rows: &Rows) -> Result<()> {
        let (width, shape) = (self.width(), self.params.get(bias)?.shape());
        let pixels = self.schema().image().map(|[height, width]| height * width);
        let pixels = pixels.filter(|pixels| shape == [width / pixels]).unwrap_or(1);
        let (name, slots) = (format!("the shape of `{bias}`"), width / pixels);
        expect(shape == [slots], &name, format_args!("{shape:?}"), &format!("[{slots}]"))?;
        self.schema().check_rows(rows, &[])?;
        let values = match &self.vae.columns {
            Some(columns) => columns.bias(rows),
            None => {
                let slot = |c: usize| if rows.is_interleaved() { c % slots } else { c / pixels };
                let mut sums = vec![0.0; slots];
                self.column_sums(rows)?
                    .iter()
                    .enumerate()
                    .for_each(|(c, sum)| sums[slot(c)] += sum);
                let link = |sum: &f64| self.vae.likelihood.link(sum / (rows.len() * pixels) as f64);
                sums.iter().map(link).collect()
            }
        };
        self.params.insert(bias, Tensor::from_fn(&[slots], |slot| T::from_f64(values[slot]))?);
        Ok(())
    }

    fn column_sums(&self, rows: &Rows) -> Result<Vec<f64>> {
        let (mut sums, mut row) = (vec![0.0; rows.columns()], vec![0.0; rows.columns()]);
        for index in 0..rows.len() {
            self.schema().fill(rows, &[index], &mut row)?;
            sums.iter_mut().zip(&row).for_each(|(sum, &x)| *sum += f64::from(x));
        }
        Ok(sums)
    }

    /// The rows as the model sees them: scaled, and for a Bernoulli likelihood binarized, always alike.
    /// A model by column sees them in a layout of its own.
    pub fn inputs(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<T>> {
        self.check(rows)?;
        self.batch(rows, indices, FIXED)
    }

    /// The mean of `q(z | x)`, as `[rows, code width]`. For discrete latents, these are probabilities.
    pub fn encode(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<T>> {
        let latent = self.vae.latent;
        self.check(rows)?;
        self.in_parts(indices.len(), latent.code_width(), 0, |t, part| {
            let x = t.constant(self.batch(rows, &indices[part], FIXED)?);
            Ok(latent.code(latent.mean(t, self.vae.encoder_output(t, x))?)?.peek()?.cast())
        })
    }

    /// The mean of `p(x | z)` for each row of `codes`. For a category, it is the likeliest one's index.
    pub fn decode(&self, codes: &Tensor<T>) -> Result<Tensor<T>> {
        self.decoded(codes)
    }

    /// The decoder's mean at the encoder's mean. A decoder of discrete latents has never seen a mean,
    /// so it gets a draw.
    pub fn reconstruct(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<T>> {
        self.rebuilt(rows, indices)
    }

    /// New rows, drawn from `p(z) p(x | z)`. Cross-entropy has no draws, and gives its means.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Tensor<T>> {
        self.generate(count, seed, Emit::Draws)
    }

    /// The mean of `p(x | z)` at draws from the prior, which is how samples of images are shown.
    pub fn sample_means(&self, count: usize, seed: u64) -> Result<Tensor<T>> {
        self.generate(count, seed, Emit::Means)
    }

    pub(crate) fn decoded<V: Float>(&self, codes: &Tensor<T>) -> Result<Tensor<V>> {
        let (shape, width) = (codes.shape(), self.vae.latent.code_width());
        let fits = shape.len() == 2 && shape[1] == width;
        expect(fits, "the codes' shape", format_args!("{shape:?}"), &format!("[rows, {width}]"))?;
        self.in_parts(shape[0], self.schema().columns(), 0, |t, part| {
            self.emit(t, t.constant(codes.clone()).slice(0, part), None)
        })
    }

    pub(crate) fn rebuilt<V: Float>(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<V>> {
        let latent = self.vae.latent;
        self.check(rows)?;
        self.in_parts(indices.len(), self.schema().columns(), 0, |t, part| {
            let x = t.constant(self.batch(rows, &indices[part], FIXED)?);
            let output = self.vae.encoder_output(t, x);
            let z = match latent {
                Latent::Normal(_) => latent.mean(t, output)?,
                _ => t.sample("z", latent.posterior(output)?),
            };
            self.emit(t, latent.code(z)?, None)
        })
    }

    pub(crate) fn generate<V: Float>(
        &self,
        count: usize,
        seed: u64,
        emit: Emit,
    ) -> Result<Tensor<V>> {
        let latent = self.vae.latent;
        self.in_parts(count, self.schema().columns(), seed, |t, part| {
            let z = t.sample("z", latent.prior(t)?.iid(&[part.len(), latent.units()]));
            self.emit(
                t,
                latent.code(z)?,
                (emit == Emit::Draws).then(|| row_key(seed, 0, part.start)),
            )
        })
    }

    /// The mean of `p(x | z)`, or a draw if there is a `key`. Only cells that are drawn off the tape use it.
    fn emit<'t, V: Float>(
        &self,
        t: &'t Tape<T>,
        code: Var<'t, T>,
        key: Option<u64>,
    ) -> Result<Tensor<V>> {
        let output = self.vae.networks.decode(t, code);
        let Some(columns) = &self.vae.columns else {
            let values = match self.vae.likelihood.dist(t, output)? {
                Some(dist) if key.is_some() => t.sample_with("x", dist, Score),
                Some(dist) => t.mean(dist),
                None => output.sigmoid(),
            };
            return Ok(values.peek()?.cast());
        };
        let (output, mut rng) =
            (output.peek()?.cast::<f64>(), key.map(Xoshiro256PlusPlus::seed_from_u64));
        let mut cells = Vec::new();
        for output in output.as_slice().chunks(columns.width()) {
            cells.extend((0..columns.len()).map(|c| match &mut rng {
                Some(rng) => V::from_f64(columns.draw(c, output, rng)),
                None => V::from_f64(columns.guess(c, &[(1.0, output)])),
            }));
        }
        Ok(Tensor::new(&[output.shape()[0], columns.len()], cells)?)
    }

    /// Computes `[count, width]`, a few rows at a time.
    fn in_parts<V: Float>(
        &self,
        count: usize,
        width: usize,
        seed: u64,
        compute: impl Fn(&Tape<T>, Range<usize>) -> Result<Tensor<V>>,
    ) -> Result<Tensor<V>> {
        const MOST_VALUES: usize = 1_000_000_000;
        let most = format!("at most {} rows of {width}", MOST_VALUES / width);
        expect(count <= MOST_VALUES / width, "the count", count, &most)?;
        let (mut t, step) = (self.tape(seed), self.rows_at_once());
        let mut values = Vec::with_capacity(count * width);
        for start in (0..count).step_by(step) {
            values.extend_from_slice(compute(&t, start..count.min(start + step))?.as_slice());
            t.reset();
        }
        Ok(Tensor::new(&[count, width], values)?)
    }

    /// A tape that holds the weights.
    pub(crate) fn tape(&self, seed: u64) -> Tape<T> {
        let mut t = Tape::seeded(seed);
        *t.params_mut() = self.params.clone();
        t
    }

    /// The parameters that one pass declares. Those that the model lacks get their initial values.
    pub(crate) fn declared_params(&self, seed: u64) -> Result<Params<T>> {
        let t = self.tape(seed);
        let (mut width, found) = (self.width(), self.schema().columns());
        if let Some(columns) = &self.vae.columns {
            let judged = format!("{}, as the likelihood has", columns.len());
            expect(found == columns.len(), "the number of columns", found, &judged)?;
            width *= 2;
        }
        let x = t.constant(Tensor::<T>::zeros(&[1, width])?);
        let q = self.vae.latent.posterior(self.vae.encoder_output(&t, x))?;
        self.vae.log_likelihood(&t, x, t.sample("z", q))?.peek()?;
        Ok(t.declared_params())
    }
}
