import KeystoreAPI
import KeystoreJSON
import SecretMemory
import Testing

struct WireTests {
    static let errors: [KeystoreError] = [
        .keyNotFound(alias: "a"), .keyExists(alias: "a"), .wrongPurpose(alias: "a"),
        .keyInvalidated(alias: "a", reason: .guardLost), .keyNotValidNow(alias: "a"), .keyUsedUp(alias: "a"),
        .platformStateChanged(alias: "a"), .leaseExpired(alias: "a"), .leaseRejected(reason: "r"), .deviceLocked,
        .pinRequired(alias: "a"), .wrongPin(attemptsLeft: 2), .throttled(retrySeconds: 3), .passcodeNotSet,
        .authenticationRequired(methods: [.passcode, .polkit]), .authenticationFailed(reason: .timedOut),
        .unsealFailed, .unsupported(what: "w"), .limitExceeded(what: "w", limit: 4), .backendUnavailable(reason: "r"),
        .wrongPasscode(attemptsLeft: 5), .passcodeBlocked, .wrongRecoveryCode, .promptNotFound(id: "i"),
        .invalidParameter(parameter: "p", reason: "r"), .invalidParameter(parameter: "p", reason: nil),
        .permissionDenied(reason: "r"), .permissionDenied(reason: nil), .interfaceNotFound(interface: "i"),
        .methodNotFound(method: "m"), .methodNotImplemented(method: "m"), .expectedMore,
        .attestationKeyNotCertified(scope: "s"), .credentialRejected, .unknown(name: "io.keystored.Keys.Newer"),
    ]

    func parse(_ text: String) throws -> JSON { try JSON(parsing: SecretBytes(copying: text.utf8), maxValues: 100) }

    @Test(arguments: errors)
    func everyErrorOfTheDaemonSurvivesTheWire(error: KeystoreError) throws {
        #expect(try KeystoreError(name: error.wire.name, parameters: parse(error.wire.parameters.text)) == error)
    }

    @Test(arguments: [
        KeystoreError.cancelled, .connectionLost(reason: "r"), .malformedReply(reason: "r"),
        .unreachable(socket: "s", reason: "r"),
    ])
    func aReplyCannotPoseAsAnErrorOfTheClient(error: KeystoreError) throws {
        let (name, parameters) = error.wire
        #expect(try KeystoreError(name: name, parameters: parameters) == .unknown(name: name))
    }

    @Test func anErrorMayHaveNewFieldsAndValues() throws {
        let parameters = try parse(#"{"alias":"a","reason":"newer","extra":1}"#)
        let error = try KeystoreError(name: "io.keystored.Keys.KeyInvalidated", parameters: parameters)
        #expect(error == .keyInvalidated(alias: "a", reason: InvalidationReason(rawValue: "newer")))
    }

    @Test(arguments: [
        (#"{"accessibility":"newer"}"#, Policy(accessibility: Accessibility(rawValue: "newer"))),
        (#"{"maxUses":1,"newer":1}"#, Policy(maxUses: 1)),
        (#"{"authentication":{"methods":["polkit"],"newer":1}}"#, Policy(authentication: Authentication([.polkit]))),
    ])
    func theUnknownPassesInAReplyButNotInARequest(text: String, policy: Policy) throws {
        let json = try parse(text)
        #expect(try Policy(json: json, .ignoreUnknown) == policy)
        #expect(throws: JSONError.self) { try Policy(json: json, .refuseUnknown) }
    }

    @Test func aPolicyKeepsEveryRestriction() throws {
        let policy = Policy(
            accessibility: .whenUnlocked, authentication: Authentication([.fingerprint], validSeconds: 1),
            pinAttempts: 2, notBefore: 3, notAfter: 4, maxUses: 5, pcrs: [7],
            lease: LeaseTerms(issuer: [8], subject: "s"))
        #expect(try Policy(stored: policy.stored) == policy)
    }

    @Test func adviceOnApprovalFitsTheKeysMethods() {
        let polkit = KeystoreError.authenticationRequired(methods: [.polkit]).description
        #expect(polkit.contains("pkttyagent") && !polkit.contains("prompter"))
        #expect(KeystoreError.authenticationRequired(methods: [.polkit, .passcode]).description.contains("prompter"))
        #expect(KeystoreError.authenticationRequired(methods: [.fingerprint]).description.contains("machine itself"))
    }

    @Test func aDescriptionCannotSteerATerminal() {
        let text = KeystoreError.keyNotFound(alias: "a\u{1B}[2J\u{202E}\n").description
        #expect(Set(text.unicodeScalars).isDisjoint(with: ["\u{1B}", "\u{202E}", "\n"]))
    }
}
