/// An ECDSA signature as PKCS#11 has it: both numbers, each at the curve's full length.
enum RawSignature {
    /// Nil unless `der` is a sequence of two positive integers that fit. On these curves every length is one byte.
    ///
    /// This runs for each signature, so it allocates only its result.
    static func convert(der: [UInt8], size: Int) -> [UInt8]? {
        guard der.count >= 2, der[0] == 0x30, der[1] < 0x80, Int(der[1]) == der.count - 2 else { return nil }
        var raw = [UInt8](repeating: 0, count: 2 * size)
        var next = 2
        for place in 1...2 {
            guard next + 2 < der.count, der[next] == 0x02, der[next + 1] > 0, der[next + 2] < 0x80 else { return nil }
            let start = next + (der[next + 2] == 0 ? 3 : 2)
            next += 2 + Int(der[next + 1])
            guard next <= der.count, next - start <= size else { return nil }
            raw.replaceSubrange(place * size - (next - start)..<place * size, with: der[start..<next])
        }
        return next == der.count ? raw : nil
    }
}
