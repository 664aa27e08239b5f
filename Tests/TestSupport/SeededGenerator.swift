/// SplitMix64, so that a failing property test fails the same way again.
package struct SeededGenerator: RandomNumberGenerator {
    private var state: UInt64

    package init(seed: UInt64) { state = seed }

    package mutating func next() -> UInt64 {
        state &+= 0x9E37_79B9_7F4A_7C15
        var value = (state ^ state >> 30) &* 0xBF58_476D_1CE4_E5B9
        value = (value ^ value >> 27) &* 0x94D0_49BB_1331_11EB
        return value ^ value >> 31
    }

    package mutating func number(below bound: Int) -> Int { Int.random(in: 0..<bound, using: &self) }

    package mutating func bytes(_ count: Int) -> [UInt8] { (0..<count).map { _ in UInt8(truncatingIfNeeded: next()) } }

    /// `original` after a few bytes are replaced, dropped, or repeated elsewhere.
    package mutating func mutation(of original: [UInt8]) -> [UInt8] {
        var result = original
        for _ in 0...number(below: 3) where !result.isEmpty {
            let index = number(below: result.count)
            switch number(below: 3) {
            case 0: result[index] = UInt8(truncatingIfNeeded: next())
            case 1: result.remove(at: index)
            default: result.insert(result[number(below: result.count)], at: index)
            }
        }
        return result
    }
}
