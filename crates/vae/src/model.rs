//! A VAE with its weights: between rows and codes.

use stochgrad::extend::{Float, Params, Score, Tape, Tensor, Var};

use crate::data::{Dataset, Rows, Schema};
use crate::error::expect;
use crate::feed::{FIXED, Feed};
use crate::{Latent, Networks, Result, Vae};

/// A [`Vae`] with its weights, and the columns and scaling of its data.
///
/// Methods that take `rows` and `indices` work on the rows at those indices, in that order. Rows come
/// back scaled, as `[rows, columns]`; [`Schema::unscale`] gives them in the file's units.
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
    pub fn set_bias_from_data(&mut self, bias: &str, rows: &Rows) -> Result<()> {
        let columns = self.schema().columns();
        let shape = self.params.get(bias)?.shape();
        let name = format!("the shape of `{bias}`");
        expect(shape == [columns], &name, format_args!("{shape:?}"), &format!("[{columns}]"))?;
        let (mut sums, mut row) = (vec![0.0; columns], vec![0.0; columns]);
        for index in 0..rows.len() {
            self.schema().fill(rows, &[index], &mut row)?;
            sums.iter_mut().zip(&row).for_each(|(sum, &x)| *sum += f64::from(x));
        }
        let output = |c: usize| T::from_f64(self.vae.likelihood.link(sums[c] / rows.len() as f64));
        self.params.insert(bias, Tensor::from_fn(&[columns], output)?);
        Ok(())
    }

    /// The rows as the model sees them: scaled, and for a Bernoulli likelihood binarized, always alike.
    pub fn inputs(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<T>> {
        self.feed.check(rows)?;
        self.feed.batch(rows, indices, FIXED)
    }

    /// The mean of `q(z | x)`, as `[rows, code width]`. For discrete latents, these are probabilities.
    pub fn encode(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<T>> {
        let latent = self.vae.latent;
        self.feed.check(rows)?;
        self.in_parts(indices.len(), latent.code_width(), 0, |t, part| {
            let x = t.constant(self.feed.batch::<T>(rows, &indices[part], FIXED)?);
            Ok(latent.code(latent.mean(t, self.vae.encoder_output(t, x))?)?)
        })
    }

    /// The mean of `p(x | z)` for each row of `codes`.
    pub fn decode(&self, codes: &Tensor<T>) -> Result<Tensor<T>> {
        let (shape, width) = (codes.shape(), self.vae.latent.code_width());
        let fits = shape.len() == 2 && shape[1] == width;
        expect(fits, "the codes' shape", format_args!("{shape:?}"), &format!("[rows, {width}]"))?;
        self.in_parts(shape[0], self.schema().columns(), 0, |t, part| {
            self.emit(t, t.constant(codes.clone()).slice(0, part), false)
        })
    }

    /// The decoder's mean at the encoder's mean. A decoder of discrete latents has never seen a mean,
    /// so it gets a draw.
    pub fn reconstruct(&self, rows: &Rows, indices: &[usize]) -> Result<Tensor<T>> {
        let latent = self.vae.latent;
        self.feed.check(rows)?;
        self.in_parts(indices.len(), self.schema().columns(), 0, |t, part| {
            let x = t.constant(self.feed.batch::<T>(rows, &indices[part], FIXED)?);
            let output = self.vae.encoder_output(t, x);
            let z = match latent {
                Latent::Normal(_) => latent.mean(t, output)?,
                _ => t.sample("z", latent.posterior(output)?),
            };
            self.emit(t, latent.code(z)?, false)
        })
    }

    /// New rows, drawn from `p(z) p(x | z)`. Cross-entropy has no draws, and gives its means.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Tensor<T>> {
        self.generate(count, seed, true)
    }

    /// The mean of `p(x | z)` at draws from the prior, which is how samples of images are shown.
    pub fn sample_means(&self, count: usize, seed: u64) -> Result<Tensor<T>> {
        self.generate(count, seed, false)
    }

    fn generate(&self, count: usize, seed: u64, draws: bool) -> Result<Tensor<T>> {
        let latent = self.vae.latent;
        self.in_parts(count, self.schema().columns(), seed, |t, part| {
            let z = t.sample("z", latent.prior(t)?.iid(&[part.len(), latent.units()]));
            self.emit(t, latent.code(z)?, draws)
        })
    }

    /// A draw of `p(x | z)`, or its mean.
    fn emit<'t>(&self, t: &'t Tape<T>, code: Var<'t, T>, draws: bool) -> Result<Var<'t, T>> {
        let output = self.vae.networks.decode(t, code);
        Ok(match self.vae.likelihood.dist(t, output)? {
            Some(dist) if draws => t.sample_with("x", dist, Score),
            Some(dist) => t.mean(dist),
            None => output.sigmoid(),
        })
    }

    /// Computes `[count, width]`, a few rows at a time.
    fn in_parts(
        &self,
        count: usize,
        width: usize,
        seed: u64,
        compute: impl Fn(&Tape<T>, std::ops::Range<usize>) -> Result<Var<'_, T>>,
    ) -> Result<Tensor<T>> {
        const MOST_VALUES: usize = 1_000_000_000;
        let most = format!("at most {} rows of {width}", MOST_VALUES / width);
        expect(count <= MOST_VALUES / width, "the count", count, &most)?;
        let (mut t, step) = (self.tape(seed), self.feed.rows_at_once());
        let mut values = Vec::with_capacity(count * width);
        for start in (0..count).step_by(step) {
            let part = compute(&t, start..count.min(start + step))?.peek()?;
            values.extend_from_slice(part.as_slice());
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
        let x = t.constant(Tensor::<T>::zeros(&[1, self.schema().columns()])?);
        let q = self.vae.latent.posterior(self.vae.encoder_output(&t, x))?;
        self.vae.log_likelihood(&t, x, t.sample("z", q))?.peek()?;
        Ok(t.declared_params())
    }
}
