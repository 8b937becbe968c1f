//! The changes that estimators propose, of which a few are tried: the stochastic derivative of Arya,
//! Schauer, Schäfer and Rackauckas (2022), in reverse mode.

use stochgrad_tensor::Result;
use stochgrad_tensor::kernel::Shape;

use super::chosen::{Batch, Lottery, grouped, in_double};
use super::faults::Faults;
use crate::analysis::users;
use crate::graph::{Credit, Lowering, Mark, Proposal, Seed, SiteId};
use crate::tape::{Core, Site, Users, Var};

impl<'t> Site<'_, 't> {
    /// Adds `weight · (f(value) - f(draw)) · ∇theta` to the estimate, for each element of a site whose
    /// draws are numbers. Here `f` is the cost when that element alone changes.
    ///
    /// All sites of one shape that ask for so many `reruns` share them. Each rerun tries one element of
    /// one site in each row of the batch, chosen by the size of its weight. So a chain of any length takes
    /// linear time, at some cost in variance. It serves the first order alone.
    pub fn propose(
        &self,
        theta: Var<'t>,
        weight: Var<'t>,
        value: Var<'t>,
        reruns: usize,
    ) -> Result<()> {
        let shape = self.shape();
        if let Some(read) = self.reach()?.get(Mark::Seen) {
            return Err(Faults(&self.core.recording()).what_if_is_read(self.id, read));
        } else if reruns == 0 || shape != self.batch_shape() || self.is_open() {
            return Err(self.refuse(format!(
                "a proposal for {reruns} reruns; expected at least 1, at a closed site whose draws are numbers"
            )));
        }
        let [theta, weight, value] =
            [theta, weight, value].map(|x| self.core.own(x.into()).broadcast(&shape));
        let value = self.instance().at_gate(value).stop_gradient().id;
        let proposal =
            Proposal { site: self.id, theta: theta.id, weight: weight.id, value, reruns };
        self.stage()?
            .additions
            .borrow_mut()
            .proposals
            .extend((!shape.contains(&0)).then_some(proposal));
        self.core.status()
    }
}

pub(super) fn rerun_chosen(core: &Core, lowering: &mut Lowering) -> Result<()> {
    let Lowering { additions, credit, .. } = lowering;
    if additions.proposals.is_empty() {
        return Ok(());
    }
    let users = users(&core.recording(), credit);
    let kind =
        |own: &Proposal| (Shape::from_slice(core.recording().batch_shape(own.site)), own.reruns);
    for proposals in grouped(additions.proposals.clone(), kind) {
        let line = core.recording()[proposals[0].site].line;
        let try_some = || try_some(core, (&users, credit), &proposals, &mut additions.seeds);
        core.on_line(line, || in_double(core, try_some))?;
    }
    Ok(())
}

fn try_some(
    core: &Core,
    known: (&Users, &Credit),
    proposals: &[Proposal],
    seeds: &mut Vec<Seed>,
) -> Result<()> {
    let mut sites: Vec<SiteId> = proposals.iter().map(|own| own.site).collect();
    sites.dedup();
    let batch = Batch::new(core, known, &sites)?;
    let (shape, length) =
        (core.var(proposals[0].theta).dims(), core.var(proposals[0].theta).stored().len());
    let changes =
        || proposals.iter().flat_map(|own| (0..length).map(|element| (own.site, element)));
    let lottery = Lottery::new(&batch, changes().map(|(_, element)| batch.row(element)));
    let weights = lottery.table(proposals.iter().map(|own| (core.var(own.weight), length)));
    let values = lottery.table(proposals.iter().map(|own| (core.var(own.value), length)));
    let elements = lottery.numbers(changes().map(|(site, element)| batch.number(site, element)));
    let numbers = lottery.numbers(0..proposals.len() * length);
    let numbered =
        |place: usize| batch.numbered(&shape, |i| Some((place * length + i, batch.row(i))));
    let thetas: Vec<_> = (0..proposals.len()).map(numbered).collect();

    let at_draw = batch.cost(|node| core.var(node));
    for ticket in lottery.tickets(weights, proposals[0].reruns, "(reruns)")? {
        let (weight, value) = (ticket.of(weights) * ticket.factor, ticket.of(values));
        // A change of weight 0 may be impossible, and is not made.
        let element = weight.select(ticket.of(elements), -1.0);
        let rerun = batch.rerun(element, |_, own, _| own.spread(value), |_, copy| copy)?;
        let (term, chosen) =
            (weight.times(batch.cost(|node| rerun.of(node)) - at_draw), ticket.of(numbers));
        for (own, theta) in proposals.iter().zip(&thetas) {
            let weight = theta.mask(chosen).select(theta.spread(term), 0.0);
            seeds.push(Seed::correction(own.site, own.theta, Some(weight.id)));
        }
    }
    core.status()
}
