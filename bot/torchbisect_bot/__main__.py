from torchbisect_bot.main import main

main()
