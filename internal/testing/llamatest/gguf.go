package llamatest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// The model has one layer, and a token for each byte after three special ones.
const (
	width      = 64
	heads      = 2
	vocabulary = 3 + 256
	alignment  = 32
)

// GGUF's codes for the types of metadata.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeBool    uint32 = 7
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

// An encoder writes GGUF's values: little-endian, and strings after their length.
type encoder struct {
	bytes.Buffer
	entries uint64
}

func (e *encoder) put(values ...any) {
	for _, v := range values {
		if s, ok := v.(string); ok {
			e.put(uint64(len(s)))
			e.WriteString(s)
		} else if err := binary.Write(e, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
}

func (e *encoder) entry(values ...any) {
	e.entries++
	e.put(values...)
}

func (e *encoder) align() { e.Write(make([]byte, -e.Len()&(alignment-1))) }

func metadata() *encoder {
	e := new(encoder)
	e.entry("general.architecture", typeString, "llama")
	e.entry("llama.context_length", typeUint32, uint32(1<<16))
	e.entry("llama.embedding_length", typeUint32, uint32(width))
	e.entry("llama.feed_forward_length", typeUint32, uint32(width))
	e.entry("llama.block_count", typeUint32, uint32(1))
	e.entry("llama.attention.head_count", typeUint32, uint32(heads))
	e.entry("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5))
	e.entry("tokenizer.ggml.model", typeString, "llama")
	e.entry("tokenizer.ggml.add_space_prefix", typeBool, false)

	const unknown, control, byteToken = 2, 3, 6
	kinds := []int32{unknown, control, control}
	e.entry("tokenizer.ggml.tokens", typeArray, typeString, uint64(vocabulary), "<unk>", "<s>", "</s>")
	for b := range 256 {
		e.put(fmt.Sprintf("<0x%02X>", b))
		kinds = append(kinds, byteToken)
	}
	e.entry("tokenizer.ggml.token_type", typeArray, typeInt32, uint64(vocabulary), kinds)
	e.entry("tokenizer.ggml.scores", typeArray, typeFloat32, uint64(vocabulary), make([]float32, vocabulary))
	return e
}

// gguf returns a model file whose weights are random, and the same every time.
// Its layer barely changes what passes through, and its output shares the
// weights of its input, so its likeliest token is the one that it read last.
func gguf() []byte {
	var index, data encoder
	random := rand.New(rand.NewPCG(1, 2))
	tensor := func(name string, mean float64, shape ...uint64) {
		const float32Tensor = uint32(0)
		index.entry(name+".weight", uint32(len(shape)), shape, float32Tensor, uint64(data.Len()))
		size := uint64(1)
		for _, n := range shape {
			size *= n
		}
		weights := make([]float32, size)
		for i := range weights {
			weights[i] = float32(mean + random.NormFloat64()*0.02)
		}
		data.put(weights)
		data.align()
	}
	tensor("token_embd", 0, width, vocabulary)
	tensor("output_norm", 1, width)
	tensor("blk.0.attn_norm", 0, width)
	tensor("blk.0.ffn_norm", 0, width)
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		tensor("blk.0."+name, 0, width, width)
	}

	const version = uint32(3)
	var file encoder
	meta := metadata()
	file.put([]byte("GGUF"), version, index.entries, meta.entries, meta.Bytes(), index.Bytes())
	file.align()
	file.put(data.Bytes())
	return file.Bytes()
}
