//! The types of elements, and one codec for all of the floating-point formats.
//!
//! The loops here see every element of a reduction, and are plain because iterators cost
//! several times as much in an unoptimised build.

/// A type of the matrix, numbered as in `ncclDataType_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dtype {
    U8 = 1,
    U32 = 3,
    U64 = 5,
    F16 = 6,
    F32 = 7,
    F64 = 8,
    Bf16 = 9,
    E4m3 = 10,
    E5m2 = 11,
}

/// What a device takes the two FP8 types for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fp8Family {
    Ocp,
    Fnuz,
}

impl Dtype {
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::E4m3 | Self::E5m2 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::F32 => 4,
            Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_fp8(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2)
    }

    /// `None` for an integer.
    pub fn format(self, family: Fp8Family) -> Option<Format> {
        let (mantissa, bias, specials) = match (self, family) {
            (Self::U8 | Self::U32 | Self::U64, _) => return None,
            (Self::F64, _) => (52, 1023, Specials::Ieee),
            (Self::F32, _) => (23, 127, Specials::Ieee),
            (Self::F16, _) => (10, 15, Specials::Ieee),
            (Self::Bf16, _) => (7, 127, Specials::Ieee),
            (Self::E5m2, Fp8Family::Ocp) => (2, 15, Specials::Ieee),
            (Self::E4m3, Fp8Family::Ocp) => (3, 7, Specials::AllOnes),
            (Self::E5m2, Fp8Family::Fnuz) => (2, 16, Specials::MinusZero),
            (Self::E4m3, Fp8Family::Fnuz) => (3, 8, Specials::MinusZero),
        };
        let sign: u64 = 1 << (8 * self.size() - 1);
        let (largest, nan) = match specials {
            Specials::Ieee => (sign - (1 << mantissa) - 1, sign - 1),
            Specials::AllOnes => (sign - 2, sign - 1),
            Specials::MinusZero => (sign - 1, sign),
        };
        Some(Format {
            size: self.size(),
            mantissa,
            rebias: (1023 - bias) << 52,
            sign,
            largest,
            nan,
            has_infinity: matches!(specials, Specials::Ieee),
        })
    }

    /// An element's value, and its bits.
    pub fn show(self, family: Fp8Family, element: &[u8]) -> String {
        let (bits, width) = (load(element, 0, self.size()), 2 + 2 * self.size());
        match self.format(family) {
            Some(format) => format!("{:?} ({bits:#0width$x})", format.decode(bits)),
            None => format!("{bits} ({bits:#0width$x})"),
        }
    }
}

/// Where a format keeps what is not a finite number.
enum Specials {
    /// In the highest exponent.
    Ieee,
    /// One NaN of each sign, with every other bit set.
    AllOnes,
    /// One NaN, in the place of -0.
    MinusZero,
}

/// A floating-point format.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    size: usize,
    mantissa: u32,
    /// What turns its exponent into that of an `f64`, in that one's place.
    rebias: u64,
    sign: u64,
    /// The bits of the largest finite number.
    largest: u64,
    nan: u64,
    has_infinity: bool,
}

impl Format {
    /// Every integer up to this one is exact.
    pub fn exact_integers(&self) -> u64 {
        2 << self.mantissa
    }

    pub fn decode(&self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign - 1);
        let widened = (magnitude << (52 - self.mantissa)) + self.rebias;
        let value = if self.has_infinity && magnitude == self.largest + 1 {
            f64::INFINITY
        } else if magnitude > self.largest || bits == self.nan {
            f64::NAN
        } else if magnitude >> self.mantissa == 0 {
            // Read with the lowest exponent, a subnormal has a leading 1 too many.
            f64::from_bits(widened + (1 << 52)) - f64::from_bits(self.rebias + (1 << 52))
        } else {
            f64::from_bits(widened)
        };
        if bits == magnitude { value } else { -value }
    }

    /// NaN unless `value` is 0 or exactly a normal number, so that nothing wrong is ever
    /// rounded to what is right.
    pub fn encode(&self, value: f64) -> u64 {
        if value == 0.0 {
            return 0;
        }
        let (wide, dropped) = (value.to_bits() << 1 >> 1, 52 - self.mantissa);
        if wide < self.rebias + (1 << 52) || wide & ((1 << dropped) - 1) != 0 {
            return self.nan;
        }
        match (wide - self.rebias) >> dropped {
            magnitude if magnitude > self.largest => self.nan,
            magnitude if value < 0.0 => magnitude | self.sign,
            magnitude => magnitude,
        }
    }

    /// Writes `value` at byte `at`.
    pub fn store(&self, bytes: &mut [u8], mut at: usize, value: f64) {
        let (mut bits, end) = (self.encode(value), at + self.size);
        while at < end {
            bytes[at] = bits as u8;
            (bits, at) = (bits >> 8, at + 1);
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Adds up arrays of one length, element by element.
    pub fn sum(&self, arrays: &[Vec<u8>]) -> Vec<u8> {
        let arrays: Vec<&[u8]> = arrays.iter().map(Vec::as_slice).collect();
        let mut sums = vec![0; arrays[0].len()];
        let (arrays, out, mut at) = (&arrays[..], &mut sums[..], 0);
        while at < out.len() {
            let (mut total, mut next) = (0.0, 0);
            while next < arrays.len() {
                total += self.decode(load(arrays[next], at, self.size));
                next += 1;
            }
            self.store(out, at, total);
            at += self.size;
        }
        sums
    }
}

fn load(bytes: &[u8], at: usize, size: usize) -> u64 {
    let (mut bits, mut next) = (0, at + size);
    while next > at {
        next -= 1;
        bits = bits << 8 | bytes[next] as u64;
    }
    bits
}
