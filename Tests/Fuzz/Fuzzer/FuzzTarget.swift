/// A group of parsers. It keeps its files in the working folder.
protocol FuzzTarget {
    init() throws

    /// Inputs that only code can make. The script adds those that are text.
    func seeds() throws -> [[UInt8]]

    /// Gives the input to the parsers. Refusals are expected, so an error that escapes is a finding.
    func run(_ input: [UInt8]) throws
}

extension FuzzTarget {
    func seeds() -> [[UInt8]] { [] }
}

let targets: [String: any (FuzzTarget & SendableMetatype).Type] = [
    "varlink": VarlinkTarget.self, "der": DERTarget.self, "tpm": TPMTarget.self, "attestation": AttestationTarget.self,
    "lease": LeaseTarget.self, "stream": StreamTarget.self, "agent": AgentTarget.self, "policy": PolicyTarget.self,
    "keyfiles": KeyFilesTarget.self, "sshfiles": SSHFilesTarget.self, "secrets": SecretsTarget.self,
    "kit": KitTarget.self, "hid": HIDTarget.self, "ctap": CTAPTarget.self,
]
