/// Finds what a guesser would try first. It reads the digits where they lie, so that no copy needs wiping.
package struct PINPatterns {
    /// Shapes on a keypad, counting games, spelled words and famous numbers that no other rule catches.
    private static let wellKnown: [String] = [
        "0007", "0852", "1004", "1337", "1379", "1397", "1470", "2580", "3690", "4200", "5150", "5683", "7410", "8520",
        "9630", "102030", "112358", "123654", "123789", "124578", "142536", "142857", "147258", "147369", "147852",
        "159357", "159753", "246810", "258369", "258456", "271828", "314159", "321654", "369258", "456123", "520131",
        "741852", "753159", "753951", "789123", "789456", "852456", "951753", "963852", "987456", "1314520", "5201314",
        "8675309", "10203040", "14725836", "31415926", "123654789", "147258369", "147852369", "741852963", "789456123",
        "100200", "111222333", "12345678910",
    ]

    /// ASCII digits, at least four.
    private let digits: UnsafeRawBufferPointer

    /// Worded to follow "it is". Nil also for a text that is not four digits or more.
    package static func weakness(of text: UnsafeRawBufferPointer) -> String? {
        guard text.count >= 4, text.allSatisfy({ $0 &- UInt8(ascii: "0") < 10 }) else { return nil }
        return PINPatterns(digits: text).weakness
    }

    private var weakness: String? {
        if isRepeat { return "a repeat" }
        if isRun { return "a run" }
        if Self.wellKnown.contains(where: { $0.utf8.elementsEqual(digits) }) { return "a well-known value" }
        return isDate ? "a date" : nil
    }

    private var count: Int { digits.count }

    /// 121212, 123123, 123321, 112233, and 100001 or any other of two different digits.
    private var isRepeat: Bool {
        let different = digits.reduce(0) { $0 | 1 << Int($1 & 15) }.nonzeroBitCount
        let hasPeriod = (1...count / 2).contains { period in
            (period..<count).allSatisfy { digits[$0] == digits[$0 - period] }
        }
        let isDoubled = count % 2 == 0 && (0..<count / 2).allSatisfy { digits[2 * $0] == digits[2 * $0 + 1] }
        return different <= 2 || hasPeriod || isDoubled || digits.elementsEqual(digits.reversed())
    }

    /// Equal steps, up or down and round past 9: 123456, 987654, 890123, 135791. After five, the last digit is free: 123450.
    private var isRun: Bool {
        func step(_ index: Int) -> Int { (Int(digits[index]) - Int(digits[index - 1]) + 10) % 10 }
        return (2..<(count > 5 ? count - 1 : count)).allSatisfy { step($0) == step(1) }
    }

    /// A day with its month and year in any usual order, or a year with or without a month.
    private var isDate: Bool {
        switch count {
        case 4: isDayAndMonth(at: 0) || isYear(at: 0)
        case 6:
            isDayAndMonth(at: 0) || isDay(pair(4), of: pair(2)) || (isYear(at: 0) && isDay(1, of: pair(4)))
                || (isYear(at: 2) && isDay(1, of: pair(0)))
        case 8: (isDayAndMonth(at: 0) && isYear(at: 4)) || (isYear(at: 0) && isDayAndMonth(at: 4))
        default: false
        }
    }

    private func pair(_ index: Int) -> Int { Int(digits[index] & 15) * 10 + Int(digits[index + 1] & 15) }

    private func isYear(at index: Int) -> Bool { (19...20).contains(pair(index)) }

    private func isDayAndMonth(at index: Int) -> Bool {
        isDay(pair(index), of: pair(index + 2)) || isDay(pair(index + 2), of: pair(index))
    }

    private func isDay(_ day: Int, of month: Int) -> Bool {
        let longest = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
        return (1...12).contains(month) && (1...longest[month - 1]).contains(day)
    }
}
