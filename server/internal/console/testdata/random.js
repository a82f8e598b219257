/** Returns a function that gives a whole number below n, the same ones for the same seed. */
export function seeded(seed) {
  return (n) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * n);
  };
}

/** A text of up to most pieces. */
export const textOf = (random, pieces, most) => Array.from({ length: random(most + 1) }, () => pieces[random(pieces.length)]).join("");
