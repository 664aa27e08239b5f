import KeystoreAPI
import SSHWire

/// All that the user reads of a prompt, wherever it is shown: who asks, for what, with which key, and for how long.
///
/// Every line ends a sentence, since some notification servers run them together. The caller's own words come last, so
/// that nothing in them can pass for a later line of ours.
struct Wording: Equatable, Sendable {
    /// What is wanted of the user.
    enum Answer: Sendable { case yesOrNo, passcode, finger }

    /// With these, all but the caller's own words fit in a line of Assuan.
    private enum Longest {
        static let program: Int = 32
        static let app: Int = 255
        static let alias: Int = 160
        static let account: Int = 100
        static let reason: Int = 400
    }

    let title: String
    let lines: [Phrase]

    var plainLines: [String] { lines.map(\.plain) }

    /// With no answer to ask for, it tells of a use that is over. `others` is how many prompts wait behind this one.
    init(_ prompt: Prompt, from provenance: Provenance, asking answer: Answer?, before others: Int = 0) {
        let isUnlock = prompt.operation == "unlock"
        let adapterReason = isUnlock || prompt.operation == "sign" ? prompt.reason : nil
        let purpose = provenance.isAgent ? adapterReason.flatMap(SSHPurpose.init(reason:)) : nil
        let passkey = provenance.isAuthenticator ? adapterReason.flatMap(PasskeyPurpose.init(reason:)) : nil
        // The kernel does not say which program wrote to the device.
        let who =
            passkey == nil ? Self.who(prompt, provenance, origin: purpose?.origin) : "A browser or another program"
        let what =
            purpose.map { Self.goal(of: $0.action) } ?? passkey.map(Self.goal)
            ?? (prompt.isAboutSecret ? "read a secret" : Self.goal(of: prompt.operation))
        let key: Phrase = "\(prompt.isAboutSecret ? "Secret" : "Key"): \(.name(prompt.alias, limit: Longest.alias))."
        var lines: [Phrase] = [answer == nil ? "\(who) used a key to \(what)." : "\(who) wants to \(what)."]
        if purpose?.origin == .possiblyForwarded { lines.append("This may be forwarded from another machine.") }
        if let answer {
            lines.append("\(key) \(Self.reach(of: prompt, provenance, purpose))")
            lines += Self.instructions(for: prompt, asking: answer)
            if passkey?.action == .logInOrSkip, !isUnlock { lines.append("Deny moves to your next account there.") }
        } else {
            lines.append(key)
        }
        if others > 0 { lines.append("\(Self.count(others, "other request is", "other requests are")) waiting.") }
        if purpose == nil, passkey == nil, let reason = prompt.reason, !reason.isEmpty {
            lines.append("In its own words: \(.quoting(reason, limit: Longest.reason))")
        }
        self.lines = lines
        let question =
            prompt.isAboutSecret
            ? "Allow the reading of a secret?" : "Allow the use of a \(passkey == nil ? "key" : "passkey")?"
        title = answer == nil ? "A key was used" : isUnlock ? "Unlock your keystore" : question
    }

    // MARK: Who asks

    private static func who(_ prompt: Prompt, _ provenance: Provenance, origin: SSHPurpose.Origin?) -> Phrase {
        let party = provenance.isAgent ? provenance.requester ?? .unknown : provenance.caller
        var subject: Phrase
        var details: [Phrase] = []
        switch party {
        case .app: subject = "The app \(name(of: party).stressed)"
        case .program(let program, let tool, let parents):
            let isPlain = Phrase.isPlainWord(program, limit: Longest.program)
            subject = "\(isPlain ? "" : "A program named ")\(name(of: party).stressed)"
            details += tool.map { ["through \(.name($0, limit: Longest.program))"] } ?? []
            details += parents.map { "in \(.name($0, limit: Longest.program))" }
        case .unknown where provenance.isAgent: subject = "An unknown program"
        case .unknown: subject = .trusted(prompt.caller.prefix(1).uppercased() + prompt.caller.dropFirst())
        }
        if case .forwarded(let host) = origin {
            subject = "A program on \(host.map(describe) ?? Phrase("another machine").stressed)"
            details.insert("forwarded by \(reference(to: party))", at: 0)
        } else if !provenance.isAgent, let requester = provenance.requester {
            details.append("which says it acts for \(reference(to: requester))")
        }
        return details.isEmpty ? subject : "\(subject) (\(Phrase(joining: details, with: ", ")))"
    }

    private static func name(of party: Provenance.Party) -> Phrase {
        switch party {
        case .app(let id): .name(id, limit: Longest.app)
        case .program(let name, _, _): .name(name, limit: Longest.program)
        case .unknown: "an unknown program"
        }
    }

    private static func reference(to party: Provenance.Party) -> Phrase {
        if case .app = party { "the app \(name(of: party))" } else { name(of: party) }
    }

    // MARK: For what

    private static func goal(of operation: String) -> Phrase {
        switch operation {
        case "sign": "sign data"
        case "seal": "encrypt data"
        case "unseal", "decrypt": "decrypt data"
        case "agree": "derive a shared secret"
        case "attest": "prove where a key is kept"
        case "restrict": "make a key's policy stricter, which cannot be undone"
        case "unlock": "use a key"
        default: "use a key for the operation \(.name(operation, limit: Longest.program))"
        }
    }

    private static func goal(of action: SSHPurpose.Action) -> Phrase {
        switch action {
        case .login(let host, let user):
            let place = host.map(describe) ?? Phrase("an unverified host").stressed
            return "log in to \(place) as \(user.map(word) ?? "a user with an unusual name")"
        case .document(let namespace?) where namespace.description == "git":
            return "sign \(Phrase("a git commit or tag").stressed)"
        case .document(let namespace?): return "sign a document in the namespace \(word(namespace).stressed)"
        case .document(nil): return "sign a document in \(Phrase("an unusual namespace").stressed)"
        case .other: return "sign \(Phrase("unknown data").stressed), which may be a login"
        }
    }

    private static func goal(of purpose: PasskeyPurpose) -> Phrase {
        let site = Phrase.name(purpose.site, limit: Longest.alias).stressed
        let account: Phrase = purpose.user.isEmpty ? site : "\(site) as \(.name(purpose.user, limit: Longest.account))"
        return switch purpose.action {
        case .register: "make a passkey for \(account)"
        case .logIn, .logInOrSkip: "log in to \(account)"
        case .tellAbsent: "log in to \(site), for which you have no passkey here. Allow tells the site that"
        case .tellPresent: "make a passkey for \(account). Allow tells the site that you already have one"
        case .touch: "know which security key you choose. Allow chooses your keystore"
        }
    }

    private static func describe(_ host: SSHPurpose.Name) -> Phrase {
        "\(host.description.hasPrefix("SHA256:") ? "a host with the key " : "")\(word(host).stressed)"
    }

    private static func word(_ name: SSHPurpose.Name) -> Phrase {
        .name(name.description, limit: SSHPurpose.Name.limit)
    }

    // MARK: For how long

    private static func reach(of prompt: Prompt, _ provenance: Provenance, _ purpose: SSHPurpose?) -> Phrase {
        guard prompt.operation != "unlock" else {
            return "Your keystore is locked. Unlocking opens it to all your programs."
        }
        guard let seconds = prompt.validSeconds, seconds > 0 else { return "Approving covers this one request." }
        let covered: Phrase =
            switch (prompt.isScoped, purpose?.action, provenance.caller) {
            case (true, .login(_?, _), _): "this host"
            case (true, .login(nil, _), _): "all unverified hosts"
            case (true, .document(let namespace), _):
                namespace?.description == "git" ? "git signatures" : "this namespace"
            case (true, .other, _): "all unknown data"
            case (true, nil, _): "requests of this kind"
            case (false, _, .app): "every use by this app"
            case (false, _, _): "every use by your programs"
            }
        return "Approving covers \(covered) for \(duration(seconds))."
    }

    private static func duration(_ seconds: Int) -> Phrase {
        let parts: [(Int, Phrase)] = [
            (seconds / 86_400, "day"), (seconds / 3600 % 24, "hour"), (seconds / 60 % 60, "minute"),
            (seconds % 60, "second"),
        ]
        return Phrase(joining: parts.filter { $0.0 > 0 }.map { count($0, $1, "\($1)s") }, with: " ")
    }

    private static func count(_ number: Int, _ one: Phrase, _ many: Phrase) -> Phrase {
        "\(number) \(number == 1 ? one : many)"
    }

    // MARK: How to answer

    private static func instructions(for prompt: Prompt, asking answer: Answer) -> [Phrase] {
        let takesFinger = prompt.methods.contains(.fingerprint)
        let mismatch = prompt.fingersLeft.map { left -> Phrase in
            "That finger did not match. \(left > 0 ? count(left, "try", "tries") : "No tries") left."
        }
        let instruction: Phrase? =
            switch answer {
            case .yesOrNo: takesFinger ? "Touching the fingerprint reader also allows it." : nil
            case .passcode: "Enter your keystore passcode\(takesFinger ? ", or touch the fingerprint reader" : "")."
            case .finger: "Touch the fingerprint reader."
            }
        return [mismatch?.stressed, instruction].compactMap(\.self)
    }
}
