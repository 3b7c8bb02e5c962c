//! Polynomials with integer coefficients, over values that are not known until a launch.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

/// An unknown. [`Accesses`](super::access::Accesses) knows what each stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Atom(pub usize);

/// Atoms in order. Few terms of a subscript have more than four.
type Product = SmallVec<Atom, 4>;

/// The products in order, each with its coefficient, which is never zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Poly(Vec<(Product, i128)>);

impl From<i128> for Poly {
    fn from(number: i128) -> Poly {
        Poly::term(Product::new(), number)
    }
}

impl From<Atom> for Poly {
    fn from(atom: Atom) -> Poly {
        Poly::term(Product::from([atom]), 1)
    }
}

impl Poly {
    fn term(atoms: Product, factor: i128) -> Poly {
        let mut poly = Poly::default();
        poly.add_term(&atoms, factor);
        poly
    }

    /// The atoms must be in order.
    fn add_term(&mut self, atoms: &[Atom], factor: i128) {
        let place = self.0.binary_search_by(|term| term.0[..].cmp(atoms));
        let sum = place.map_or(0, |at| self.0[at].1).saturating_add(factor).max(-i128::MAX);
        match (place, sum) {
            (Ok(at), 0) => _ = self.0.remove(at),
            (Ok(at), _) => self.0[at].1 = sum,
            (Err(_), 0) => {}
            (Err(at), _) => self.0.insert(at, (Product::from(atoms), sum)),
        }
    }

    /// This, and `sign` times `other`.
    fn plus(&self, sign: i128, other: &Poly) -> Poly {
        let mut sum = Poly(Vec::with_capacity(self.0.len() + other.0.len()));
        sum.0.extend(self.terms().map(|(atoms, factor)| (Product::from(atoms), factor)));
        other.terms().for_each(|(atoms, factor)| sum.add_term(atoms, sign * factor));
        sum
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[Atom], i128)> {
        self.0.iter().map(|(atoms, factor)| (&atoms[..], *factor))
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.iter().flat_map(|term| &term.0).copied()
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// The term without atoms.
    pub fn offset(&self) -> i128 {
        self.0.first().filter(|term| term.0.is_empty()).map_or(0, |term| term.1)
    }

    pub fn constant(&self) -> Option<i128> {
        self.atoms().next().is_none().then(|| self.offset())
    }

    /// Whether this looks like a subscript, and not like a hash or a power series.
    pub fn is_modest(&self) -> bool {
        self.0.len() <= 64
            && self.terms().all(|(atoms, factor)| atoms.len() <= 6 && factor.abs() < 1 << 48)
    }

    /// `(factor, rest)` such that this is `factor * atom + rest`, with no `atom` in `rest`.
    pub fn split(&self, atom: Atom) -> (Poly, Poly) {
        let (mut with, mut without) = (Poly::default(), Poly::default());
        for (atoms, factor) in self.terms() {
            match atoms.contains(&atom).then(|| remove(atoms, &[atom])).flatten() {
                Some(others) => with.add_term(&others, factor),
                None => without.0.push((Product::from(atoms), factor)),
            }
        }
        (with, without)
    }

    pub fn substitute(&self, atom: Atom, value: &Poly) -> Poly {
        let (factor, rest) = self.split(atom);
        if factor.is_zero() { rest } else { &(&factor.substitute(atom, value) * value) + &rest }
    }

    fn leading(&self) -> Option<(&[Atom], i128)> {
        self.terms().max_by_key(|&(atoms, _)| (atoms.len(), atoms))
    }

    /// Orders strides as they would be if every unknown were large.
    pub fn magnitude(&self) -> (usize, i128) {
        self.leading().map_or((0, 0), |(atoms, factor)| (atoms.len(), factor.abs()))
    }

    /// The quotient and the remainder, with each coefficient rounded to the nearest.
    pub fn divide(&self, divisor: &Poly) -> (Poly, Poly) {
        let (mut quotient, mut remainder) = (Poly::default(), self.clone());
        let Some((lead, unit)) = divisor.leading() else { return (quotient, remainder) };
        // Each round shrinks the greatest term that can be shrunk, and touches only lesser ones.
        while let Some((atoms, times)) = (remainder.terms())
            .filter_map(|(atoms, factor)| Some((remove(atoms, lead)?, nearest(factor, unit))))
            .filter(|(_, times)| *times != 0)
            .max_by_key(|(atoms, _)| (atoms.len(), atoms.clone()))
            .filter(|_| quotient.is_modest())
        {
            let part = Poly::term(atoms, times);
            remainder = &remainder - &(&part * divisor);
            quotient = &quotient + &part;
        }
        (quotient, remainder)
    }
}

/// `a / b` to the nearest, with halves going toward zero.
fn nearest(a: i128, b: i128) -> i128 {
    a.abs().saturating_add((b.abs() - 1) / 2) / b.abs() * a.signum() * b.signum()
}

/// What is left of a product without these factors, if it has them all.
fn remove(atoms: &[Atom], factors: &[Atom]) -> Option<Product> {
    let mut left = Product::from(atoms);
    for factor in factors {
        left.remove(left.iter().position(|atom| atom == factor)?);
    }
    Some(left)
}

impl Add for &Poly {
    type Output = Poly;
    fn add(self, other: &Poly) -> Poly {
        self.plus(1, other)
    }
}

impl Neg for &Poly {
    type Output = Poly;
    fn neg(self) -> Poly {
        Poly(self.terms().map(|(atoms, factor)| (Product::from(atoms), -factor)).collect())
    }
}

impl Sub for &Poly {
    type Output = Poly;
    fn sub(self, other: &Poly) -> Poly {
        self.plus(-1, other)
    }
}

impl Mul for &Poly {
    type Output = Poly;
    fn mul(self, other: &Poly) -> Poly {
        let mut product = Poly::default();
        for (a, x) in self.terms() {
            for (b, y) in other.terms() {
                let mut atoms = Product::from(a);
                atoms.extend(b);
                atoms.sort_unstable();
                product.add_term(&atoms, x.saturating_mul(y));
            }
        }
        product
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flat_offset_divides_into_planes_rows_and_cells() {
        let padded = |atom| &Poly::from(Atom(atom)) + &Poly::from(2);
        let (row, rows) = (padded(0), padded(1));
        let plane = &row * &rows;
        let offset = &(&plane - &row) + &Poly::from(1);
        let (planes, rest) = offset.divide(&plane);
        assert_eq!(planes.constant(), Some(1));
        assert_eq!(rest.divide(&row), (Poly::from(-1), Poly::from(1)));
        assert_eq!(plane.divide(&row), (rows, Poly::default()));
        assert_eq!(Poly::from(-202).divide(&203.into()), (Poly::from(-1), Poly::from(1)));
    }
}
