"""Print the polynomial that `hedgerow.numerics.special` uses for erfcx. Needs mpmath."""

import mpmath as mp

PIVOT = 4
TERMS = 23


def scaled_erfcx(t):
    """Return sqrt(pi) (x + PIVOT) erfcx(x), where t = (x - PIVOT) / (x + PIVOT)."""
    if t == 1:
        return mp.mpf(1)
    x = PIVOT * (1 + t) / (1 - t)
    return mp.sqrt(mp.pi) * (x + PIVOT) * mp.exp(x * x) * mp.erfc(x)


if __name__ == "__main__":
    mp.mp.dps = 50
    coefficients, error = mp.chebyfit(scaled_erfcx, [-1, 1], TERMS, error=True, asc=True)
    print(f"# Largest error: {mp.nstr(error, 2)}")
    print(tuple(float(coefficient) for coefficient in coefficients))
