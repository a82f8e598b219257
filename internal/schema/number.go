package schema

import (
	"cmp"
	"encoding/json"
	"math/big"
	"strconv"
	"strings"
)

// A decimal is exactly sign × digits × 10^exponent. Unlike a big.Rat it never writes
// out its zeros, so 1e999999999 costs no more than its eleven bytes.
type decimal struct {
	sign     int
	digits   string // with no zero at either end
	exponent int64
}

// parseDecimal takes a valid JSON number.
func parseDecimal(number json.Number) decimal {
	d := decimal{sign: 1}
	text, negative := strings.CutPrefix(string(number), "-")
	if negative {
		d.sign = -1
	}
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		d.exponent, _ = strconv.ParseInt(text[e+1:], 10, 60) // out of range, it gives the nearest
		text = text[:e]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	text = strings.TrimLeft(whole+fraction, "0")
	if text == "" {
		return decimal{}
	}
	d.digits = strings.TrimRight(text, "0")
	d.exponent += int64(len(text) - len(d.digits) - len(fraction))
	return d
}

func (d decimal) isInteger() bool { return d.exponent >= 0 }

// magnitude is the number of digits before the point.
func (d decimal) magnitude() int64 { return int64(len(d.digits)) + d.exponent }

func (d decimal) compare(e decimal) int {
	if d.sign != e.sign {
		return cmp.Compare(d.sign, e.sign)
	}
	return d.sign * cmp.Or(cmp.Compare(d.magnitude(), e.magnitude()), strings.Compare(d.digits, e.digits))
}

// maxDivisorDigits keeps division linear in the length of the dividend.
const maxDivisorDigits = 100

// isMultipleOf takes a positive divisor of at most maxDivisorDigits.
func (d decimal) isMultipleOf(divisor decimal) bool {
	shift := d.exponent - divisor.exponent
	if d.sign == 0 || shift < 0 {
		return d.sign == 0
	}
	modulus, _ := new(big.Int).SetString(divisor.digits, 10)
	ten := big.NewInt(10)
	var rest, digit big.Int
	for _, c := range d.digits {
		rest.Mul(&rest, ten).Add(&rest, digit.SetInt64(int64(c-'0'))).Mod(&rest, modulus)
	}
	scale := new(big.Int).Exp(ten, big.NewInt(shift), modulus)
	return rest.Mul(&rest, scale).Mod(&rest, modulus).Sign() == 0
}

// maxIntegerDigits is enough for 256 bits.
const maxIntegerDigits = 80

// plainInteger writes d in digits alone, if it is an integer of at most maxIntegerDigits.
func (d decimal) plainInteger() (string, bool) {
	switch {
	case !d.isInteger() || d.magnitude() > maxIntegerDigits:
		return "", false
	case d.sign == 0:
		return "0", true
	}
	text := d.digits + strings.Repeat("0", int(d.exponent))
	if d.sign < 0 {
		text = "-" + text
	}
	return text, true
}
