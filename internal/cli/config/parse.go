package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

func parseText(text string) (string, error) { return text, nil }

func parseWord(text string) (string, error) { return strings.ToLower(text), nil }

func parseModel(text string) (string, error) {
	if prefix, name, _ := strings.Cut(text, "/"); prefix == "" || name == "" {
		return "", fmt.Errorf("%q is not of the form PROVIDER/NAME, such as anthropic/claude-sonnet-5 or ollama/qwen3", text)
	}
	return text, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number above 0", text)
	}
	return n, nil
}

func parseNumber(text string) (float64, bool) {
	f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return f, err == nil && f >= 0 && !math.IsInf(f, 0)
}

func parseTemperature(text string) (*float64, error) {
	f, ok := parseNumber(text)
	if !ok {
		return nil, fmt.Errorf("%q is not a number from 0 up, such as 0.2", text)
	}
	return &f, nil
}

func parseDollars(text string) (float64, error) {
	f, ok := parseNumber(strings.TrimPrefix(text, "$"))
	if !ok || f == 0 {
		return 0, fmt.Errorf("%q is not an amount above 0, such as 2.50", text)
	}
	return f, nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// ParseDuration is [time.ParseDuration] with days, and with seconds for a bare number.
func ParseDuration(text string) (time.Duration, error) {
	plain := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	d, _ := time.ParseDuration(plain)
	unit := time.Second
	if days, ok := strings.CutSuffix(plain, "d"); ok {
		plain, unit = days, 24*time.Hour
	}
	if f, ok := parseNumber(plain); ok && f*float64(unit) < math.MaxInt64 {
		d = time.Duration(f * float64(unit))
	}
	if d <= 0 {
		return 0, fmt.Errorf("%q is not a duration above 0, such as 90s, 30m or 7d", text)
	}
	return d, nil
}

// ParseSize reads K, M, G and T as powers of 1024, however they are spelt.
func ParseSize(text string) (int64, error) {
	number := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), "b"), "i")
	shift := 0
	if i := strings.IndexAny(number, "kmgt"); i > 0 && i == len(number)-1 {
		number, shift = number[:i], 10*(1+strings.IndexByte("kmgt", number[i]))
	}
	f, ok := parseNumber(number)
	f = math.Ldexp(f, shift)
	if !ok || f < 1 || f >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size, such as 512MiB or 4GiB", text)
	}
	return int64(f), nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
			if strings.EqualFold(text, names[i]) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
	}
}

func parsePort(text string) (string, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("give the server's port alone, a number from 1 to 65535")
	}
	return strconv.FormatUint(port, 10), nil
}

// Publish returns the ports of --publish, each once.
func (s *Settings) Publish() (ports []int) {
	for _, text := range s.publish {
		if port, _ := strconv.Atoi(text); !slices.Contains(ports, port) { // parsePort has checked it
			ports = append(ports, port)
		}
	}
	return ports
}
