/// The TPM_CC of every command that this backend sends.
enum Command: UInt32, CaseIterable, CustomStringConvertible {
    case nvUndefineSpace = 0x122
    case nvDefineSpace = 0x12A
    case createPrimary = 0x131
    case nvWrite = 0x137
    case sequenceComplete = 0x13E
    case activateCredential = 0x147
    case certify = 0x148
    case nvRead = 0x14E
    case policySecret = 0x151
    case create = 0x153
    case ecdhZGen = 0x154
    case hmac = 0x155
    case `import` = 0x156
    case load = 0x157
    case rsaDecrypt = 0x159
    case hmacStart = 0x15B
    case sequenceUpdate = 0x15C
    case sign = 0x15D
    case unseal = 0x15E
    case policySigned = 0x160
    case contextLoad = 0x161
    case contextSave = 0x162
    case flushContext = 0x165
    case loadExternal = 0x167
    case nvReadPublic = 0x169
    case policyAuthValue = 0x16B
    case readPublic = 0x173
    case startAuthSession = 0x176
    case getCapability = 0x17A
    case getRandom = 0x17B
    case pcrRead = 0x17E
    case policyPCR = 0x17F
    case policyRestart = 0x180
    case testParms = 0x18A

    /// As the specification spells it, without `TPM2_`.
    var description: String {
        switch self {
        case .nvUndefineSpace: "NV_UndefineSpace"
        case .nvDefineSpace: "NV_DefineSpace"
        case .createPrimary: "CreatePrimary"
        case .nvWrite: "NV_Write"
        case .sequenceComplete: "SequenceComplete"
        case .activateCredential: "ActivateCredential"
        case .certify: "Certify"
        case .nvRead: "NV_Read"
        case .policySecret: "PolicySecret"
        case .create: "Create"
        case .ecdhZGen: "ECDH_ZGen"
        case .hmac: "HMAC"
        case .import: "Import"
        case .load: "Load"
        case .rsaDecrypt: "RSA_Decrypt"
        case .hmacStart: "HMAC_Start"
        case .sequenceUpdate: "SequenceUpdate"
        case .sign: "Sign"
        case .unseal: "Unseal"
        case .policySigned: "PolicySigned"
        case .contextLoad: "ContextLoad"
        case .contextSave: "ContextSave"
        case .flushContext: "FlushContext"
        case .loadExternal: "LoadExternal"
        case .nvReadPublic: "NV_ReadPublic"
        case .policyAuthValue: "PolicyAuthValue"
        case .readPublic: "ReadPublic"
        case .startAuthSession: "StartAuthSession"
        case .getCapability: "GetCapability"
        case .getRandom: "GetRandom"
        case .pcrRead: "PCR_Read"
        case .policyPCR: "PolicyPCR"
        case .policyRestart: "PolicyRestart"
        case .testParms: "TestParms"
        }
    }
}
