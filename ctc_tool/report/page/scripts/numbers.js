// Numeric utilities: clamping, formatting and axis ticks.

export const clamp = (value, min, max) => Math.max(min, Math.min(max, value));

// Formats `value` with 3 significant digits, but never rounds its integer part.
export const formatNumber = (value) =>
  value.toLocaleString(
    "en",
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

// Removes floating-point noise, as in 0.30000000000000004.
export const roundToPrecision = (value) => Number(value.toPrecision(10));

// Returns the smallest number of the form {1, 2, 5} * 10^k that is at least `minStep`.
export function roundUpStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  const factor = [1, 2, 5, 10].find((factor) => factor * power >= minStep * 0.999);
  return roundToPrecision(factor * power);
}

// Returns at most `intervalCount` + 1 round values from `min` to `max`, at least `minStep` apart.
export function computeTicks(min, max, intervalCount, minStep = 0) {
  const step = roundUpStep(Math.max((max - min) / Math.max(1, intervalCount), minStep) || 1);
  const firstIndex = Math.ceil(min / step - 1e-6);
  const length = Math.floor(max / step + 1e-6) - firstIndex + 1;
  return Array.from({ length }, (_, index) => roundToPrecision((firstIndex + index) * step));
}
