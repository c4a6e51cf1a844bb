// The narrow floating-point formats: FP16, BF16, and FP8 as e4m3 and e5m2. Host and device give the same bits.
//
// Rounding is to nearest, ties to even. Overflow gives infinity, and every NaN becomes one positive NaN. e4m3 has no
// infinity, so there overflow and infinity give NaN. With a constant `type` each function is a few instructions.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/compiler.h"
#include "pumice.h"

typedef struct {
    int bits, fraction_bits, bias;
    uint32_t largest; // the code of the largest finite number; the next is infinity, or NaN in e4m3
} narrow_format;

INLINE bool is_narrow_type(pumice_type type) { return type >= PUMICE_FLOAT16 && type <= PUMICE_FLOAT8_E5M2; }

INLINE narrow_format narrow_format_of(pumice_type type) {
    narrow_format fp16 = {16, 10, 15, 0x7bff}, bf16 = {16, 7, 127, 0x7f7f};
    narrow_format e4m3 = {8, 3, 7, 0x7e}, e5m2 = {8, 2, 15, 0x7b};
    return type == PUMICE_FLOAT16 ? fp16 : type == PUMICE_BFLOAT16 ? bf16 : type == PUMICE_FLOAT8_E4M3 ? e4m3 : e5m2;
}

INLINE float float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// For e from -1022 to 1023.
INLINE double two_to_the(int e) {
    uint64_t bits = (uint64_t)(e + 1023) << 52;
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE float widen_fp16(uint32_t code) {
#ifdef __CUDA_ARCH__
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((uint16_t)code));
    return x;
#else
    uint32_t magnitude = code & 0x7fff, rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    float x = magnitude < 0x400 ? (float)magnitude * 0x1p-24f : float_from_bits((magnitude << 13) + (rebias << 23));
    return code & 0x8000 ? -x : x;
#endif
}

// The value of a code, exactly.
INLINE float widen_code(pumice_type type, uint32_t code) {
    if (type == PUMICE_BFLOAT16)
        return float_from_bits(code << 16);
    if (type == PUMICE_FLOAT8_E4M3)
        return (code & 0x7f) == 0x7f ? NAN : 256 * widen_fp16((code & 0x80) << 8 | (code & 0x7f) << 7);
    return widen_fp16(type == PUMICE_FLOAT16 ? code : code << 8);
}

// The code nearest to x, in a single rounding.
INLINE uint32_t round_to_code(pumice_type type, double x) {
    narrow_format f = narrow_format_of(type);
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint32_t sign = (uint32_t)(bits >> 63) << (f.bits - 1);
    int exponent = MAX((int)(bits >> 52 & 0x7ff) - 1023, 1 - f.bias);
    if (x != x)
        return (1u << (f.bits - 1)) - 1;
    if (exponent > f.bias + 1)
        return sign | (f.largest + 1);
    // The sum's last place is the format's, so the addition rounds, and leaves the significand in the low bits.
    double sum = fabs(x) + two_to_the(exponent - f.fraction_bits + 52);
    memcpy(&bits, &sum, sizeof bits);
    uint32_t magnitude = ((uint32_t)(exponent + f.bias - 1) << f.fraction_bits) + (uint32_t)bits;
    return sign | MIN(magnitude, f.largest + 1);
}

INLINE uint32_t round_float_to_code(pumice_type type, float x) {
#ifdef __CUDA_ARCH__
    uint16_t code;
    if (type == PUMICE_FLOAT16) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(x));
        return code;
    }
    if (type == PUMICE_BFLOAT16) {
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(x));
        return code;
    }
#endif
    return round_to_code(type, x);
}

INLINE float load_narrow(pumice_type type, const void *data, int64_t index) {
    bool is_byte = narrow_format_of(type).bits == 8;
    return widen_code(type, is_byte ? ((const uint8_t *)data)[index] : ((const uint16_t *)data)[index]);
}

INLINE void store_narrow(pumice_type type, void *data, int64_t index, double x) {
    if (narrow_format_of(type).bits == 8)
        ((uint8_t *)data)[index] = (uint8_t)round_to_code(type, x);
    else
        ((uint16_t *)data)[index] = (uint16_t)round_to_code(type, x);
}
