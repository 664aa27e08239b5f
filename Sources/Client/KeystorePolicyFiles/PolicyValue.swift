import KeystoreAPI
import KeystorePOSIX
import KeystoreText

/// A setting's value that is not empty, and the ways to read it.
struct PolicyValue {
    private static let flags: [String: Bool] = [
        "yes": true, "true": true, "on": true, "1": true, "no": false, "false": false, "off": false, "0": false,
    ]
    private static let maxDelay: Int = 365 * 86_400

    let key: String
    let text: String

    func number(in range: ClosedRange<Int>) throws(UnplacedFault) -> Int {
        guard let number = Int(text), range.contains(number) else {
            throw refusal("Give a whole number from \(range.lowerBound) to \(range.upperBound), in digits alone.")
        }
        return number
    }

    func flag() throws(UnplacedFault) -> Bool {
        guard let flag = Self.flags[text.lowercased()] else { throw refusal(choices: ["yes", "no"]) }
        return flag
    }

    /// Takes the protocol's spelling, `whenUnlocked`, and the command line's, `when-unlocked`.
    func term<Value: Term>(orElse others: [String] = []) throws(UnplacedFault) -> Value {
        let wanted = text.lowercased().filter { $0 != "-" }
        guard let term = Value.allCases.first(where: { $0.rawValue.lowercased() == wanted }) else {
            throw refusal(choices: others + Value.allCases.map(\.rawValue))
        }
        return term
    }

    /// Nil is `auto`.
    func backend() throws(UnplacedFault) -> BackendKind? {
        if text.lowercased() == "auto" { return nil }
        return try term(orElse: ["auto"]) as BackendKind
    }

    func methods() throws(UnplacedFault) -> [AuthenticationMethod] {
        if let flag = Self.flags[text.lowercased()] { return flag ? AuthenticationMethod.verifying : [] }
        let named: [AuthenticationMethod] = try items().map { (item: PolicyValue) throws(UnplacedFault) in
            try item.term(orElse: item.text == text ? ["yes", "no"] : [])
        }
        return AuthenticationMethod.allCases.filter(named.contains)
    }

    func delays() throws(UnplacedFault) -> [Int] {
        try items().map { (item: PolicyValue) throws(UnplacedFault) in
            guard let seconds = TimeSpan.parse(item.text), seconds <= Self.maxDelay else {
                throw item.refusal("Give durations of at most 365d, each with its unit, like 0s 30s 5m 1h.")
            }
            return seconds
        }
    }

    func groups() throws(UnplacedFault) -> [UInt32] {
        try items().map { (item: PolicyValue) throws(UnplacedFault) in
            if let gid = UInt32(item.text) { return gid }
            let gid: UInt32?
            do throws(SystemError) {
                gid = try Accounts.gid(ofGroup: item.text)
            } catch {
                throw UnplacedFault(error.description, "Give the group's number instead.")
            }
            guard let gid else {
                throw UnplacedFault(
                    "there is no group '\(item.text)'", "Create it, or give the name or number of another.")
            }
            return gid
        }
    }

    func unit() throws(UnplacedFault) -> String {
        guard text.consists(ofAlphanumericsAnd: #":._-@\"#), text.hasSuffix(".service"), text != ".service" else {
            let isStem = text.consists(ofAlphanumericsAnd: "_-@")
            throw refusal(isStem ? "Did you mean '\(text).service'?" : "Name one system service, like nginx.service.")
        }
        guard !text.hasSuffix("@.service") else {
            throw refusal("That is a template. Name one instance, like \(text.dropLast(8))main.service.")
        }
        guard !ControlGroup.isUserManager(text) else {
            throw refusal("That service holds a user's own programs. Match those by AppId= or SecurityLabel=.")
        }
        return text
    }

    func appID() throws(UnplacedFault) -> String {
        guard AppID.isValid(text) else {
            throw refusal("Give one Flatpak id, like org.example.App, or a snap's name, like snap.firefox.")
        }
        return text
    }

    func label() throws(UnplacedFault) -> String {
        let label = SecurityLabel.withoutMode(text)
        if let snap = AppID.ofSnap(tag: label) { throw refusal("That is a snap's. Write AppId=\(snap).") }
        guard label.utf8.allSatisfy({ (0x21...0x7E).contains($0) && !#""'"#.utf8.contains($0) }) else {
            throw refusal("Give one label as 'ps -Z' shows it, without blanks or quotes.")
        }
        return label
    }

    /// Never empty: a list of separators alone must not pass for a reset.
    private func items() throws(UnplacedFault) -> [PolicyValue] {
        let words = text.split { $0.isWhitespace || $0 == "," }
        guard !words.isEmpty else { throw refusal("List at least one item, or leave the value empty.") }
        return words.map { PolicyValue(key: key, text: String($0)) }
    }

    private func refusal(_ suggestion: String) -> UnplacedFault {
        UnplacedFault("'\(text)' is not a valid value for \(key)=", suggestion)
    }

    private func refusal(choices: [String]) -> UnplacedFault {
        let guess = suggestion(for: text, among: choices).map { $0 + " " } ?? ""
        return refusal("\(guess)Choose from: \(choices.joined(separator: ", ")).")
    }
}

extension StringProtocol {
    /// Whether it is not empty, and has only ASCII letters, digits and these marks.
    func consists(ofAlphanumericsAnd marks: String) -> Bool {
        !isEmpty && allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || marks.contains($0)) }
    }
}
