import KeystoreJSON

/// The conditions under which a key works. All of them must hold, and they can only ever be made stricter.
public struct Policy: Hashable, Sendable {
    /// An accessibility that was named or left to the daemon. Only the value in force makes two differ.
    private struct Choice: Hashable {
        var named: Accessibility?

        var value: Accessibility { named ?? .afterFirstUnlock }

        static func == (left: Choice, right: Choice) -> Bool { left.value == right.value }

        func hash(into hasher: inout Hasher) { hasher.combine(value) }
    }

    private var choice: Choice

    /// In which lock states the key works. Unless one is named, a new key is `afterFirstUnlock`, or `always` if it
    /// belongs to a system service, which has no user to unlock it.
    public var accessibility: Accessibility {
        get { choice.value }
        set { choice.named = newValue }
    }
    /// How the user approves uses of the key.
    public var authentication: Authentication?
    /// Makes every use need the key's own PIN. This many wrong ones in a row invalidate the key.
    public var pinAttempts: Int?
    /// The first second, counted from 1970, in which the key works.
    public var notBefore: Int?
    /// The last second, counted from 1970, in which the key works.
    public var notAfter: Int?
    /// How often the key can be used in all.
    public var maxUses: Int?
    /// The SHA-256 PCRs that must keep the values that they have when the key is made. For `tpm` keys only.
    public var pcrs: [Int]?
    /// Makes the key work only while its owner holds a lease on these terms.
    public var lease: LeaseTerms?

    /// With no arguments, the default policy.
    public init(
        accessibility: Accessibility? = nil, authentication: Authentication? = nil, pinAttempts: Int? = nil,
        notBefore: Int? = nil, notAfter: Int? = nil, maxUses: Int? = nil, pcrs: [Int]? = nil, lease: LeaseTerms? = nil
    ) {
        self.choice = Choice(named: accessibility)
        self.authentication = authentication
        self.pinAttempts = pinAttempts
        self.notBefore = notBefore
        self.notAfter = notAfter
        self.maxUses = maxUses
        self.pcrs = pcrs
        self.lease = lease
    }

    /// The same policy, with `accessibility` if it names none.
    package func defaulting(to accessibility: Accessibility) -> Policy {
        var policy = self
        policy.accessibility = choice.named ?? accessibility
        return policy
    }

    /// The names of the fields that are given and restrict the key, as the protocol spells them.
    package var restrictions: [String] {
        json.members.map(\.name).filter { $0 != "accessibility" || accessibility != .always }
    }

    /// Whether a use may wait for the user to unlock or to approve.
    package var mayPrompt: Bool { accessibility != .always || authentication != nil }

    /// Whether both allow the same, however their lists are ordered.
    package func isEquivalent(to other: Policy) -> Bool { canonical == other.canonical }

    private var canonical: Policy {
        var policy = self
        policy.pcrs = pcrs.map { Set($0).sorted() }
        policy.authentication = authentication.map {
            Authentication(Set($0.methods).sorted { $0.rawValue < $1.rawValue }, validSeconds: $0.validSeconds)
        }
        return policy
    }
}

/// The user's approval that a key needs.
public struct Authentication: Hashable, Sendable {
    /// Any one of these will do.
    public var methods: [AuthenticationMethod]
    /// How long an approval lasts. With 0, every use asks.
    public var validSeconds: Int

    /// By default every use asks.
    public init(_ methods: [AuthenticationMethod], validSeconds: Int = 0) {
        self.methods = methods
        self.validSeconds = validSeconds
    }
}

/// Who issues a key's leases, and for whom.
public struct LeaseTerms: Hashable, Sendable {
    /// The SubjectPublicKeyInfo of the P-256 key that signs the leases.
    public var issuer: [UInt8]
    /// The `sub` claim that a lease must have.
    public var subject: String

    /// `issuer` is in DER.
    public init(issuer: some Collection<UInt8>, subject: String) {
        self.issuer = Array(issuer)
        self.subject = subject
    }
}

extension Policy: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        choice = Choice(named: try fields.optional("accessibility"))
        authentication = try fields.optional("authentication")
        pinAttempts = try fields.optional("pinAttempts")
        notBefore = try fields.optional("notBefore")
        notAfter = try fields.optional("notAfter")
        maxUses = try fields.optional("maxUses")
        pcrs = try fields.optional("pcrs")
        lease = try fields.optional("lease")
    }

    package var json: JSON {
        JSON([
            "accessibility": choice.named, "authentication": authentication, "pinAttempts": pinAttempts,
            "notBefore": notBefore, "notAfter": notAfter, "maxUses": maxUses, "pcrs": pcrs, "lease": lease,
        ])
    }
}

extension Authentication: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        methods = try fields.required("methods")
        validSeconds = try fields.optional("validSeconds") ?? 0
    }

    package var json: JSON { JSON(["methods": methods, "validSeconds": validSeconds == 0 ? nil : validSeconds]) }
}

extension LeaseTerms: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        issuer = try fields.required("issuer", as: Bytes.self).array
        subject = try fields.required("subject")
    }

    package var json: JSON { JSON(["issuer": Bytes(issuer), "subject": subject]) }
}
