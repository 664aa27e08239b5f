import KeystoreAPI

/// When and how the user is asked.
extension Gate {
    struct MethodRules {
        /// It is open only while a prompter shows what is being approved.
        var needsPrompter: Bool = true
        /// Anyone at the machine can give it or lend it by mistake, so it does not work behind a lock.
        var needsUnlock: Bool = false
        /// A prompter answers it, with the passcode.
        var takesPasscode: Bool = false
        /// A prompter answers it, with a bare yes.
        var takesYes: Bool = false
        /// It is a touch of the reader. It ends for good when the user's prints change.
        var takesFinger: Bool = false
    }

    /// What has become of the fingerprints that a record was made with.
    enum Prints {
        case unchanged
        /// The record has none, or they cannot be read now.
        case unknown
        /// They have changed, and the record has another method.
        case methodLost
        case recordLost
    }

    static func rules(of method: Method) -> MethodRules {
        switch method {
        case .passcode: MethodRules(takesPasscode: true)
        case .fingerprint: MethodRules(needsUnlock: true, takesFinger: true)
        case .polkit: MethodRules(needsPrompter: false)
        case .presence: MethodRules(needsUnlock: true, takesYes: true)
        }
    }

    /// The methods by which a use may be approved now. Nil if there are none until the user unlocks.
    static func offeredMethods(of record: GatedRecord, in situation: Situation) throws(KeystoreError) -> [Method]? {
        let isUnlocked = isOpen(.whenUnlocked, while: situation.lock ?? .neverUnlocked)
        let left = methodsLeft(of: record)
        let offered = left.filter {
            let rules = rules(of: $0)
            return (isUnlocked || !rules.needsUnlock) && (situation.hasFingersLeft || !rules.takesFinger)
        }
        guard offered.isEmpty else { return offered }
        guard isUnlocked else { return nil }
        throw .authenticationRequired(methods: left.map(\.term))
    }

    /// Whether asking by an offered method could lead anywhere.
    static func canAsk(
        _ uid: UInt32, by method: Method, for caller: Caller, prints: Prints,
        passcodeAttemptsLeft: @autoclosure () -> Int
    ) -> Bool {
        switch method {
        case .passcode: passcodeAttemptsLeft() > 0
        case .fingerprint: prints == .unchanged
        // polkit judges the calling process, and approves root's without asking.
        case .polkit: caller.uid == uid && uid != 0
        case .presence: true
        }
    }

    /// A touch cannot say which prompt it is meant for, so only one of a user's prompts at a time takes one.
    static func methods(_ methods: [Method], besidePromptsOffering taken: [Method]) -> [Method] {
        let isReaderTaken = taken.contains { rules(of: $0).takesFinger }
        return methods.filter { !isReaderTaken || !rules(of: $0).takesFinger }
    }

    /// A call asks for the passcode once, and only while the screen is unlocked and the keystore is not.
    static func checkCanAskToUnlock(hasAsked: Bool, isScreenLocked: Bool, passcodeAttemptsLeft: @autoclosure () -> Int)
        throws(KeystoreError)
    {
        guard !hasAsked, !isScreenLocked, passcodeAttemptsLeft() > 0 else { throw .deviceLocked }
    }

    static func checkPasscodeAnswers(promptOffering methods: [Method]) throws(KeystoreError) {
        try require(methods.contains { rules(of: $0).takesPasscode }, "passcode", "is not a way to approve this prompt")
    }

    static func checkYesAnswers(promptOffering methods: [Method]) throws(KeystoreError) {
        try require(
            methods.contains { rules(of: $0).takesYes }, "approve", "answers only a prompt that offers presence")
    }

    static func judgePrints(of record: GatedRecord, present: @autoclosure () -> [UInt8]?) -> Prints {
        guard let enrolled = record.facts.prints, let present = present() else { return .unknown }
        if present == enrolled { return .unchanged }
        return dependsOnPrints(record) ? .recordLost : .methodLost
    }

    /// Whether a finger is the only way left to approve a use.
    static func dependsOnPrints(_ record: GatedRecord) -> Bool {
        record.facts.prints != nil && methodsLeft(of: record).allSatisfy { rules(of: $0).takesFinger }
    }

    /// The record's methods that have ended for good.
    static func lostMethods(of record: GatedRecord, given prints: Prints) -> [Method] {
        let arePrintsGone =
            switch prints {
            case .methodLost, .recordLost: true
            case .unchanged, .unknown: record.facts.prints == nil
            }
        return record.restrictions.methods.filter { rules(of: $0).takesFinger && arePrintsGone }
    }

    private static func methodsLeft(of record: GatedRecord) -> [Method] {
        record.restrictions.methods.filter { !rules(of: $0).takesFinger || record.facts.prints != nil }
    }
}
