//go:build wasip1

package main

// The few functions of the Extism host that the plug-in needs. Data crosses in
// blocks of the host's memory, named by their offsets. Extism's plug-in
// development kits wrap the same functions for many languages.

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/env input_load_u8
func inputLoad(index uint64) uint32

//go:wasmimport extism:host/env alloc
func alloc(size uint64) uint64

//go:wasmimport extism:host/env length
func blockLength(block uint64) uint64

//go:wasmimport extism:host/env load_u8
func loadByte(offset uint64) uint32

//go:wasmimport extism:host/env store_u8
func storeByte(offset uint64, value uint32)

//go:wasmimport extism:host/env config_get
func configGet(key uint64) uint64

//go:wasmimport extism:host/env output_set
func outputSet(block, size uint64)

//go:wasmimport extism:host/env error_set
func errorSet(block uint64)

func input() []byte {
	data := make([]byte, inputLength())
	for i := range data {
		data[i] = byte(inputLoad(uint64(i)))
	}
	return data
}

func store(data []byte) (block uint64) {
	block = alloc(uint64(len(data)))
	for i, b := range data {
		storeByte(block+uint64(i), uint32(b))
	}
	return block
}

func config(key string) (value string, ok bool) {
	block := configGet(store([]byte(key)))
	if block == 0 {
		return "", false
	}
	data := make([]byte, blockLength(block))
	for i := range data {
		data[i] = byte(loadByte(block + uint64(i)))
	}
	return string(data), true
}
