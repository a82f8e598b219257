package schema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/jsonx"
)

// For derives the schema of T that a model is shown. Where it can, it has one type for
// each value: small models and strict providers both do better with that.
func For[T any]() (json.RawMessage, error) { return derive(reflect.TypeFor[T](), false) }

// Accepted derives the schema that values of T are checked against. Beyond [For], it has
// the other forms that encoding/json reads, such as null for a slice, and the ranges of wide numbers.
// It takes a type that For has taken.
func Accepted[T any]() json.RawMessage {
	data, _ := derive(reflect.TypeFor[T](), true) // it fails only where For does
	return data
}

// A shape is a derived schema. The order of its fields is part of the digest of keyed input.
type shape struct {
	Type                 any               `json:"type,omitempty"`
	Properties           properties        `json:"properties,omitzero"`
	Items                *shape            `json:"items,omitempty"`
	Ref                  string            `json:"$ref,omitempty"`
	Description          string            `json:"description,omitempty"`
	Enum                 []any             `json:"enum,omitempty"`
	Minimum              json.Number       `json:"minimum,omitempty"`
	Maximum              json.Number       `json:"maximum,omitempty"`
	Pattern              string            `json:"pattern,omitempty"`
	MinItems             *int              `json:"minItems,omitempty"`
	MaxItems             *int              `json:"maxItems,omitempty"`
	Required             []string          `json:"required,omitempty"`
	AdditionalProperties any               `json:"additionalProperties,omitempty"`
	PropertyNames        *shape            `json:"propertyNames,omitempty"`
	AnyOf                []*shape          `json:"anyOf,omitempty"`
	ContentEncoding      string            `json:"contentEncoding,omitempty"`
	Nullable             bool              `json:"nullable,omitempty"`
	Defs                 map[string]*shape `json:"$defs,omitempty"`
}

func (s *shape) MarshalJSON() ([]byte, error) {
	if reflect.ValueOf(*s).IsZero() {
		return []byte("true"), nil
	}
	type plain shape
	return json.Marshal((*plain)(s))
}

// properties keep the order of the fields, in which models tend to write them.
type properties []property

type property struct {
	key   string
	shape *shape
}

func (ps properties) MarshalJSON() ([]byte, error) {
	members := make([]string, len(ps))
	for i, p := range ps {
		value, err := p.shape.MarshalJSON()
		if err != nil {
			return nil, err
		}
		members[i] = string(jsonx.Quote(p.key)) + ":" + string(value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

type deriver struct {
	accepted bool // as against shown
	root     reflect.Type
	// open has the types whose shapes are being made, and names those that contain themselves.
	open  []reflect.Type
	names map[reflect.Type]string
	defs  map[string]*shape
}

func derive(t reflect.Type, accepted bool) (json.RawMessage, error) {
	d := &deriver{accepted: accepted, root: t, names: map[reflect.Type]string{}, defs: map[string]*shape{}}
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		d.root = t.Elem() // no program expects a nil answer or nil arguments
	}
	s, err := d.behind(d.root, reflect.PointerTo(d.root))
	if err != nil {
		return nil, err
	}
	if !accepted {
		s.dropNull()
		for _, def := range d.defs {
			def.dropNull()
		}
	}
	if len(d.defs) > 0 {
		s.Defs = d.defs
	}
	return s.MarshalJSON()
}

// of returns the shape of a field, an item or a member.
func (d *deriver) of(t reflect.Type) (*shape, error) {
	if t.Name() == "" {
		return d.behind(t, t) // encoding/json takes the address only of a named type
	}
	return d.behind(t, reflect.PointerTo(t))
}

// behind returns the shape of a t whose methods are those of receiver.
func (d *deriver) behind(t, receiver reflect.Type) (*shape, error) {
	if t.Name() != "" {
		if slices.Contains(d.open, t) || d.names[t] != "" {
			return d.reference(t), nil
		}
		d.open = append(d.open, t)
		defer func() { d.open = d.open[:len(d.open)-1] }()
	}
	s, err := d.describe(t, receiver)
	if err != nil {
		return nil, err
	}
	if k := t.Kind(); k == reflect.Pointer || k == reflect.Slice || k == reflect.Map && d.accepted {
		s = d.allowNull(s)
	}
	if name := d.names[t]; name != "" {
		d.defs[name] = s
		return d.reference(t), nil
	}
	return s, nil
}

var notInName = regexp.MustCompile(`\W.*`) // such as type arguments

func (d *deriver) reference(t reflect.Type) *shape {
	if t == d.root {
		return &shape{Ref: "#"}
	}
	if d.names[t] == "" {
		name := notInName.ReplaceAllString(t.Name(), "")
		if _, taken := d.defs[name]; taken || name == "" {
			name += "-" + strconv.Itoa(len(d.defs))
		}
		d.names[t], d.defs[name] = name, nil
	}
	return &shape{Ref: "#/$defs/" + d.names[t]}
}

const (
	integerPattern  = `^-?[0-9]+$`
	unsignedPattern = `^[0-9]+$`
	numberPattern   = `^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`
)

var (
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

	// errOnlyNull is for a field that may stay in a struct, as long as it is optional.
	errOnlyNull = errors.New("encoding/json cannot fill it")
)

func decodesItself(receiver reflect.Type) bool {
	return receiver.Implements(jsonUnmarshaler) || receiver.Implements(textUnmarshaler)
}

func (d *deriver) describe(t, receiver reflect.Type) (*shape, error) {
	switch k := t.Kind(); {
	case k == reflect.Pointer && !pointsToItself(t):
		return d.behind(t.Elem(), t)
	case k == reflect.Interface && t.NumMethod() > 0:
		return nil, fmt.Errorf("%v is an interface, so %w", t, errOnlyNull)
	case k == reflect.Interface:
		return &shape{}, nil
	case t == reflect.TypeFor[time.Time]():
		return &shape{Type: "string"}, nil
	case receiver.Implements(jsonUnmarshaler):
		return d.custom(t), nil
	case receiver.Implements(textUnmarshaler):
		return &shape{Type: "string"}, nil
	}
	return d.byKind(t)
}

func pointsToItself(t reflect.Type) bool {
	var passed []reflect.Type
	for ; t.Kind() == reflect.Pointer && !slices.Contains(passed, t); t = t.Elem() {
		passed = append(passed, t)
	}
	return t.Kind() == reflect.Pointer
}

func (d *deriver) byKind(t reflect.Type) (*shape, error) {
	switch k := t.Kind(); {
	case t == reflect.TypeFor[json.Number]() && d.accepted:
		return &shape{Type: []string{"number", "string"}, Pattern: numberPattern}, nil
	case t == reflect.TypeFor[json.Number]():
		return &shape{Type: "number"}, nil
	case k == reflect.String:
		return &shape{Type: "string"}, nil
	case k == reflect.Bool:
		return &shape{Type: "boolean"}, nil
	case isScalar(k):
		return d.number(t), nil
	case k == reflect.Slice || k == reflect.Array:
		return d.list(t)
	case k == reflect.Map:
		return d.dictionary(t)
	case k == reflect.Struct:
		return d.object(t)
	}
	return nil, fmt.Errorf("%v has no form in JSON", t)
}

// number shows no bound that a model would hardly reach, since each costs tokens in every request.
func (d *deriver) number(t reflect.Type) *shape {
	s := &shape{Type: "integer"}
	bounded := t.Bits() < 64 || d.accepted
	switch k := t.Kind(); {
	case isUnsigned(k):
		s.Minimum = "0"
		if bounded {
			s.Maximum = json.Number(strconv.FormatUint(math.MaxUint64>>(64-t.Bits()), 10))
		}
	case isSigned(k) && bounded:
		s.Minimum = json.Number(strconv.FormatInt(math.MinInt64>>(64-t.Bits()), 10))
		s.Maximum = json.Number(strconv.FormatInt(math.MaxInt64>>(64-t.Bits()), 10))
	case k == reflect.Float32 && d.accepted:
		return &shape{Type: "number", Minimum: "-3.4028235e38", Maximum: "3.4028235e38"}
	case k == reflect.Float64 && d.accepted:
		return &shape{Type: "number", Minimum: "-1.7976931348623157e308", Maximum: "1.7976931348623157e308"}
	case !isSigned(k):
		s.Type = "number"
	}
	if t == reflect.TypeFor[time.Duration]() {
		s.Description = "in nanoseconds"
	}
	return s
}

func (d *deriver) list(t reflect.Type) (*shape, error) {
	items, err := d.of(t.Elem())
	s := &shape{Type: "array", Items: items}
	switch {
	case t.Kind() == reflect.Array:
		s.MinItems, s.MaxItems = new(t.Len()), new(t.Len())
	case t.Elem().Kind() != reflect.Uint8 || decodesItself(reflect.PointerTo(t.Elem())):
	case d.accepted:
		s.Type = []string{"string", "array"}
	default:
		s = &shape{Type: "string", ContentEncoding: "base64"}
	}
	return s, err
}

func (d *deriver) dictionary(t reflect.Type) (*shape, error) {
	members, err := d.of(t.Elem())
	s := &shape{Type: "object", AdditionalProperties: members}
	switch k := t.Key().Kind(); {
	case k == reflect.String || reflect.PointerTo(t.Key()).Implements(textUnmarshaler):
	case isSigned(k):
		s.PropertyNames = &shape{Pattern: integerPattern}
	case isUnsigned(k):
		s.PropertyNames = &shape{Pattern: unsignedPattern}
	default:
		return nil, fmt.Errorf("the keys of %v have no form in JSON", t)
	}
	return s, err
}

func (d *deriver) object(t reflect.Type) (*shape, error) {
	s := &shape{Type: "object", AdditionalProperties: false}
	if t.NumField() > 0 {
		s.Properties = properties{}
	}
	for _, f := range fieldsOf(t) {
		member, err := d.field(f)
		switch {
		case err == nil:
		case f.optional && errors.Is(err, errOnlyNull):
			continue
		case errors.Is(err, errInField):
			return nil, fmt.Errorf("in %s, %w", f.Name, err)
		default:
			return nil, fmt.Errorf(`the field %s: %s: %w`, f.Name, err.Error(), errInField)
		}
		s.add(f, member)
	}
	return s, nil
}

var errInField = errors.New("change its type, or tag it `json:\"-\"`")

func (s *shape) add(f field, member *shape) {
	s.Properties = append(s.Properties, property{f.key, member})
	if !f.optional {
		s.Required = append(s.Required, f.key)
	}
}

// keywordTag is how the tags of other schema packages begin, as in "minimum=1".
var keywordTag = regexp.MustCompile(`^\S*=`)

func (d *deriver) field(f field) (*shape, error) {
	doc := f.Tag.Get("jsonschema")
	if keywordTag.MatchString(doc) {
		return nil, fmt.Errorf("its jsonschema tag must be a description in words, not %q", doc)
	}
	if f.unreachable {
		return nil, fmt.Errorf("it is behind an embedded pointer to an unexported struct, so %w", errOnlyNull)
	}
	s, err := d.of(f.Type)
	if err != nil {
		return nil, err
	}
	if f.quoted {
		s = d.quoted(f.Type, s.Description)
	}
	if d.accepted && f.optional {
		s.Nullable = true
	}
	if doc != "" && s.Description != "" {
		doc += " (" + s.Description + ")"
	}
	s.Description = cmp.Or(doc, s.Description)
	return s, nil
}

// quoted returns the shape of a scalar that is tagged ",string".
func (d *deriver) quoted(t reflect.Type, description string) *shape {
	if t.Kind() == reflect.Pointer {
		return d.allowNull(d.quoted(t.Elem(), description))
	}
	s := &shape{Type: "string", Description: description}
	switch k := t.Kind(); {
	case reflect.PointerTo(t).Implements(jsonUnmarshaler):
	case reflect.PointerTo(t).Implements(textUnmarshaler), k == reflect.String && t != reflect.TypeFor[json.Number]():
		s.Pattern = `^"[^\n]*"$`
	case k == reflect.Bool:
		s.Enum = []any{"true", "false"}
	case isSigned(k):
		s.Pattern = integerPattern
	case isUnsigned(k):
		s.Pattern = unsignedPattern
	default:
		s.Pattern = numberPattern
	}
	return s
}

// allowNull is for the types whose nil is written as null.
func (d *deriver) allowNull(s *shape) *shape {
	switch name, single := s.Type.(string); {
	case d.accepted:
		s.Nullable = true
	case s.Ref != "":
		return &shape{AnyOf: []*shape{{Type: "null"}, s}}
	case single && s.Enum != nil:
		s.Enum = append(s.Enum, nil)
		fallthrough
	case single:
		s.Type = []string{"null", name}
	}
	return s
}

// dropNull turns the ["null", T] that pointers and slices get into T, where the
// value can be left out instead.
func (s *shape) dropNull() {
	if types, ok := s.Type.([]string); ok {
		s.Type = types[1]
		s.Enum = slices.DeleteFunc(s.Enum, func(v any) bool { return v == nil })
	}
	if s.AnyOf != nil {
		s.Ref, s.AnyOf = s.AnyOf[1].Ref, nil
	}
	for _, p := range s.Properties {
		types, _ := p.shape.Type.([]string)
		if !slices.Contains(s.Required, p.key) || slices.Contains(types, "array") || p.shape.ContentEncoding != "" {
			p.shape.dropNull()
		}
	}
	if s.Items != nil {
		s.Items.dropNull()
	}
}
