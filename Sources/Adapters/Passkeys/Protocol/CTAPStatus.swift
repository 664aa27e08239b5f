/// The errors of CTAP and of CTAPHID, which share one set of numbers.
enum CTAPStatus: UInt8, Error {
    case invalidCommand = 0x01
    case invalidParameter = 0x02
    case invalidLength = 0x03
    case invalidSequence = 0x04
    case timeout = 0x05
    case channelBusy = 0x06
    case invalidChannel = 0x0B
    case unexpectedType = 0x11
    case invalidCBOR = 0x12
    case missingParameter = 0x14
    case credentialExcluded = 0x19
    case unsupportedAlgorithm = 0x26
    case keyStoreFull = 0x28
    case invalidOption = 0x2C
    case cancelled = 0x2D
    case noCredentials = 0x2E
    case userActionTimeout = 0x2F
    case notAllowed = 0x30
    case pinAuthInvalid = 0x33
    case pinNotSet = 0x35
    case other = 0x7F
}
