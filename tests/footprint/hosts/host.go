// host MODEL keeps|drops: makes 10 KiB in Go's own heap beside each invoke.
package main

/*
void* TfLiteModelCreateFromFile(const char* path);
void* TfLiteInterpreterCreate(void* model, void* options);
int TfLiteInterpreterAllocateTensors(void* interpreter);
int TfLiteInterpreterInvoke(void* interpreter);
*/
import "C"

import "os"

var results [][]byte

func main() {
	interpreter := C.TfLiteInterpreterCreate(C.TfLiteModelCreateFromFile(C.CString(os.Args[1])), nil)
	C.TfLiteInterpreterAllocateTensors(interpreter)
	for step := 0; step < 5000; step++ {
		C.TfLiteInterpreterInvoke(interpreter)
		if os.Args[2] == "drops" {
			results = nil
		}
		result := make([]byte, 10240)
		for at := range result {
			result[at] = byte(step)
		}
		results = append(results, result)
	}
}
