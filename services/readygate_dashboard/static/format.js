// Numbers, times and subjects as people read them.

const COUNTS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const count = (number) => COUNTS.format(number);

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 120) return `${whole} s`;
  if (whole < 2 * 3600) return `${Math.floor(whole / 60)} min`;
  return whole < 2 * 86400 ? `${Math.floor(whole / 3600)} h` : `${Math.floor(whole / 86400)} days`;
}

/** The address that opens the `why` of a subject such as `pod/research/train-0`. */
export const whyAddress = (subject) => `#why/${subject.split("/").map(encodeURIComponent).join("/")}`;
